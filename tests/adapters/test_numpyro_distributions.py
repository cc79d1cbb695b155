"""With no data, each of NumPyro's continuous distributions and transforms has log Z = 0."""

import inspect

import numpy as np
import pytest
from prior_checks import assert_normalised

import integrand as ig

numpyro = pytest.importorskip("numpyro")
dist = numpyro.distributions
tr, constraints = dist.transforms, dist.constraints

COV = np.array([[2.0, 0.6, 0.1], [0.6, 1.0, -0.3], [0.1, -0.3, 1.5]])
PAIR, LOWER = COV[:2, :2], np.linalg.cholesky(COV[:2, :2])
RING = np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0)
WEIGHTS = np.array([0.3, 0.7])


def normals(*shape):
    return dist.Normal(np.zeros(shape), 0.7).to_event(len(shape))


# The name before the first space is the distribution's.
ARGUMENTS = {
    "AsymmetricLaplace": lambda: (1.0, 2.0, 1.5),
    "AsymmetricLaplaceQuantile": lambda: (1.0, 2.0, 0.3),
    "Beta": lambda: (0.4, 3.0),
    "BetaProportion": lambda: (0.3, 5.0),
    "CAR": lambda: (np.zeros(4), 0.6, 2.0, RING),
    "Cauchy": lambda: (1.0, 2.0),
    "Chi2": lambda: (3.0,),
    "CirculantNormal": lambda: (np.zeros(4), np.array([2.0, 0.5, 0.2, 0.5])),
    "Dagum": lambda: (2.0, 3.0, 1.5),
    "Dirichlet": lambda: (np.array([0.7, 2, 3]),),
    "DoublyTruncatedPowerLaw": lambda: (-1.5, 1.0, 5.0),
    "EulerMaruyama": lambda: (np.arange(4) / 2, lambda x, t: (-x / 2, 0.8), dist.Normal()),
    "Exponential": lambda: (3.0,),
    "FoldedDistribution": lambda: (dist.StudentT(4.0, 1.0),),
    "Gamma": lambda: (2.5, 3.0),
    "GaussianCopula": lambda: (dist.Normal(np.ones(2), 2.0), np.array([[1, 0.5], [0.5, 1]])),
    "GaussianRandomWalk": lambda: (0.5, 5),
    "GaussianStateSpace": lambda: (2, PAIR / 3, PAIR),
    "Gompertz": lambda: (0.5, 2.0),
    "Gumbel": lambda: (1.0, 2.0),
    "HalfCauchy": lambda: (3.0,),
    "HalfNormal": lambda: (3.0,),
    "InverseGamma": lambda: (3.0, 2.0),
    "InverseWishart": lambda: (5.0, PAIR),
    "InverseWishartCholesky": lambda: (5.0, PAIR),
    "Kumaraswamy": lambda: (2.0, 3.0),
    "LKJ": lambda: (3, 2.0),
    "LKJCholesky": lambda: (3, 2.0),
    "Laplace": lambda: (1.0, 2.0),
    "LeftTruncatedDistribution": lambda: (dist.Normal(1.0, 2.0), 0.5),
    "LeftTruncatedGamma": lambda: (dist.Gamma(2.0, 1.0), 1.0),
    "Levy": lambda: (1.0, 2.0),
    "LogNormal": lambda: (1.0, 0.5),
    "LogUniform": lambda: (0.1, 30.0),
    "Logistic": lambda: (1.0, 2.0),
    "LowRankMultivariateNormal": lambda: (np.ones(3), COV[:, :1], np.ones(3)),
    "LowerTruncatedPowerLaw": lambda: (-2.5, 1.0),
    "MatrixNormal": lambda: (np.zeros((2, 2)), LOWER, LOWER),
    "MixtureGeneral": lambda: (dist.Categorical(WEIGHTS), [dist.Normal(-5.0), dist.Laplace(4.0)]),
    "MixtureSameFamily": lambda: (dist.Categorical(WEIGHTS), dist.Normal(np.array([-20.0, 5]))),
    "MultivariateNormal": lambda: (np.arange(3.0), COV),
    "MultivariateStudentT": lambda: (5.0, np.ones(2), LOWER),
    "Normal": lambda: (np.array([1.0, 200]), np.array([2, 0.01])),
    "Pareto": lambda: (3.0, 2.0),
    "RelaxedBernoulliLogits": lambda: (1.5, 0.4),
    "RightTruncatedDistribution": lambda: (dist.Cauchy(1.0, 2.0), 0.5),
    "RightTruncatedGamma": lambda: (dist.Gamma(2.0, 1.0), 3.0),
    "SineBivariateVonMises": lambda: (0.5, -1.0, 2.0, 3.0, 1.0),
    "SineSkewed": lambda: (dist.VonMises(np.ones(1), 2.0).to_event(1), np.array([0.4])),
    "SoftLaplace": lambda: (1.0, 2.0),
    "StudentT": lambda: (3.0, 1.0, 2.0),
    "TruncatedPolyaGamma": lambda: (),
    "TwoSidedTruncatedDistribution": lambda: (dist.Normal(1.0, 2.0), 0.0, 3.0),
    "TwoSidedTruncatedGamma": lambda: (dist.Gamma(2.0, 1.0), 1.0, 3.0),
    "Uniform": lambda: (-1.0, 4.0),
    "VonMises": lambda: (3.0, 2.0),
    "Weibull": lambda: (2.0, 1.5),
    "Wishart": lambda: (4.0, PAIR),
    "WishartCholesky": lambda: (4.0, PAIR),
    "ZeroSumNormal": lambda: (2.0, (4,)),
}
TRANSFORMS = {
    "AffineTransform": lambda: (normals(), tr.AffineTransform(1.0, -2.0)),
    "CatTransform": lambda: (
        normals(2),
        tr.CatTransform([tr.ExpTransform(), tr.SigmoidTransform()], -1, [1, 1]),
    ),
    "CholeskyTransform": lambda: (dist.Wishart(4.0, PAIR), tr.CholeskyTransform()),
    "ComposeTransform": lambda: (
        normals(2),
        tr.ComposeTransform([tr.OrderedTransform(), tr.ExpTransform()]),
    ),
    "CorrCholeskyTransform": lambda: (normals(3), tr.CorrCholeskyTransform()),
    "CorrMatrixCholeskyTransform": lambda: (dist.LKJ(3, 2.0), tr.CorrMatrixCholeskyTransform()),
    "DiscreteCosineTransform": lambda: (normals(4), tr.DiscreteCosineTransform()),
    "ExpTransform": lambda: (normals(), tr.ExpTransform()),
    "HaarTransform": lambda: (normals(4), tr.HaarTransform()),
    "IdentityTransform": lambda: (normals(), tr.IdentityTransform()),
    "IndependentTransform": lambda: (normals(2), tr.IndependentTransform(tr.ExpTransform(), 1)),
    "L1BallTransform": lambda: (normals(2), tr.L1BallTransform()),
    "LowerCholeskyAffine": lambda: (normals(2), tr.LowerCholeskyAffine(np.ones(2), LOWER)),
    "LowerCholeskyTransform": lambda: (normals(3), tr.LowerCholeskyTransform()),
    "OrderedTransform": lambda: (normals(3), tr.OrderedTransform()),
    "PermuteTransform": lambda: (normals(3), tr.PermuteTransform(np.array([2, 0, 1]))),
    "PowerTransform": lambda: (dist.Gamma(2.0), tr.PowerTransform(0.5)),
    "RecursiveLinearTransform": lambda: (normals(2, 2), tr.RecursiveLinearTransform(PAIR / 3)),
    "ReshapeTransform": lambda: (normals(4), tr.ReshapeTransform((2, 2), (4,))),
    "ScaledUnitLowerCholeskyTransform": lambda: (normals(3), tr.ScaledUnitLowerCholeskyTransform()),
    "SigmoidTransform": lambda: (normals(), tr.SigmoidTransform()),
    "SimplexToOrderedTransform": lambda: (
        dist.Dirichlet(np.full(3, 2.0)),
        tr.SimplexToOrderedTransform(),
    ),
    "SoftplusLowerCholeskyTransform": lambda: (normals(3), tr.SoftplusLowerCholeskyTransform()),
    "SoftplusTransform": lambda: (normals(), tr.SoftplusTransform()),
    "StickBreakingTransform": lambda: (normals(2), tr.StickBreakingTransform()),
    "ZeroSumTransform": lambda: (normals(2), tr.ZeroSumTransform()),
}
ARGUMENTS |= {f"TransformedDistribution by {name}": make for name, make in TRANSFORMS.items()}
REFUSED = {
    "Delta": lambda: (1.0,),
    "HurdleGamma": lambda: (0.4, 2.0, 1.0),
    "HurdleLogNormal": lambda: (0.4, 0.0, 1.0),
    "ImproperUniform": lambda: (constraints.positive, (), ()),
    "LeftCensoredDistribution": lambda: (dist.Normal(), True),
    "MaskedDistribution": lambda: (dist.Normal(), False),
    "ProjectedNormal": lambda: (np.ones(2),),
    "RightCensoredDistribution": lambda: (dist.Normal(), True),
    "TransformedDistribution by AbsTransform": lambda: (dist.Normal(), tr.AbsTransform()),
}
QUICK = {"Dirichlet", "GaussianRandomWalk"}


def sampling(case, arguments):
    return lambda: numpyro.sample("x", getattr(dist, case.split()[0])(*arguments()))


@pytest.mark.parametrize(
    "case", [c if c in QUICK else pytest.param(c, marks=pytest.mark.slow) for c in ARGUMENTS]
)
def test_prior_integrates_to_one(case):
    assert_normalised(ig.from_numpyro(sampling(case, ARGUMENTS[case])))


@pytest.mark.slow
@pytest.mark.parametrize("case", REFUSED)
def test_prior_with_no_normalised_density_is_refused_by_name(case):
    def model():
        numpyro.sample("y", dist.Normal(sampling(case, REFUSED[case])()), obs=1.0)

    with pytest.raises((ig.ImproperPriorError, ig.ModelError), match="'x'"):
        _ = ig.fit(ig.from_numpyro(model), tolerance=0.05, min_ess=200, rng=0).log_evidence


def subclasses(module, base):
    found = inspect.getmembers(module, lambda x: inspect.isclass(x) and issubclass(x, base))
    return {name: kind for name, kind in found if kind is not base and name[0] != "_"}


def test_no_continuous_distribution_or_transform_is_left_out():
    covered = {word for case in [*ARGUMENTS, *REFUSED] for word in case.split()}
    counts = ("numpyro.distributions.discrete", "numpyro.distributions.conjugate")
    distributions = subclasses(dist, dist.Distribution)
    shipped = {name for name, kind in distributions.items() if kind.__module__ not in counts}
    shipped |= set(subclasses(tr, tr.Transform))
    wrappers = {"ExpandedDistribution", "Independent", "ParameterFreeTransform", "Unit"}
    # Their values are not arrays of real numbers, or they need TensorFlow Probability.
    apart = {
        "ComplexTransform",
        "GaussianCopulaBeta",
        "IntervalCensoredDistribution",
        "PackRealFastFourierCoefficientsTransform",
        "RealFastFourierTransform",
        "UnpackTransform",
    }
    assert shipped - covered - wrappers - apart == set()
