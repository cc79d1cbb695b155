"""With no data, each of PyMC's continuous distributions and transforms has an evidence of one."""

# ruff: noqa: C408 (these are the keywords of calls)

import numpy as np
import pytest
from prior_checks import assert_normalised

import integrand as ig

pm = pytest.importorskip("pymc")
pt = pytest.importorskip("pytensor.tensor")
tr = pm.distributions.transforms

COV = np.array([[2.0, 0.6, 0.1], [0.6, 1.0, -0.3], [0.1, -0.3, 1.5]])
RING = np.roll(np.eye(4, dtype=int), 1, 0) + np.roll(np.eye(4, dtype=int), -1, 0)
IS_PYMC_5 = pm.__version__.startswith("5.")


def normal(*args, **kwargs):
    return pm.Normal.dist(*args, **kwargs)


def first_pair():
    return pm.MvNormal.dist(np.zeros(2), np.eye(2))


# The name before the first space is the distribution's.
ARGUMENTS = {
    "AR": lambda: dict(rho=[0.5, 0.2], sigma=0.7, init_dist=normal(0, 1), shape=5),
    "AsymmetricLaplace": lambda: dict(kappa=1.5, mu=1, b=2),
    "Beta": lambda: dict(alpha=0.4, beta=3),
    "CAR": lambda: dict(mu=np.zeros(4), W=RING, alpha=0.6, tau=2.0),
    "Cauchy": lambda: dict(alpha=1, beta=2),
    "ChiSquared": lambda: dict(nu=3),
    "CustomDist": lambda: dict(
        dist=lambda size: pt.exp(normal(size=size)), default_transform=tr.log
    ),
    "Dirichlet": lambda: dict(a=[0.7, 2, 3]),
    "Dirichlet sparse": lambda: dict(a=[0.3, 0.1, 0.2]),
    "Dirichlet in rows": lambda: dict(a=[1.0, 2, 3], shape=(2, 3)),
    "EulerMaruyama": lambda: dict(
        dt=0.5, sde_fn=lambda x, a: (-a * x, 0.8), sde_pars=(0.5,), init_dist=normal(), shape=4
    ),
    "ExGaussian": lambda: dict(mu=1, sigma=0.5, nu=2),
    "Exponential": lambda: dict(lam=3),
    "GARCH11": lambda: dict(omega=0.5, alpha_1=0.2, beta_1=0.3, initial_vol=1.0, shape=4),
    "Gamma": lambda: dict(alpha=2.5, beta=3),
    "GaussianRandomWalk": lambda: dict(mu=0.3, sigma=0.5, init_dist=normal(1, 2), shape=5),
    "GaussianRandomWalk in rows": lambda: dict(sigma=0.5, init_dist=normal(), shape=(2, 3)),
    "Gumbel": lambda: dict(mu=1, beta=2),
    "HalfCauchy": lambda: dict(beta=3),
    "HalfNormal": lambda: dict(sigma=3),
    "HalfStudentT": lambda: dict(nu=4, sigma=2),
    "Interpolated": lambda: dict(
        x_points=np.linspace(0, 2, 5), pdf_points=np.array([1.0, 3, 4, 2, 1])
    ),
    "InverseGamma": lambda: dict(alpha=3, beta=2),
    "KroneckerNormal": lambda: dict(mu=np.zeros(4), covs=[COV[:2, :2], COV[1:, 1:]], sigma=0.5),
    "Kumaraswamy": lambda: dict(a=2, b=3),
    "LKJCholeskyCov": lambda: dict(n=3, eta=2, sd_dist=pm.Exponential.dist(1, shape=3)),
    "LKJCholeskyCov uniform": lambda: dict(n=2, eta=1, sd_dist=pm.HalfNormal.dist(2)),
    "LKJCholeskyCov with real scales": lambda: dict(n=2, eta=2, sd_dist=normal()),
    "LKJCorr": lambda: dict(n=3, eta=2),
    "LKJCorr uniform": lambda: dict(n=3, eta=1),
    "LKJCorr of four": lambda: dict(n=4, eta=3),
    "Laplace": lambda: dict(mu=1, b=2),
    "LogNormal": lambda: dict(mu=1, sigma=0.5),
    "Logistic": lambda: dict(mu=1, s=2),
    "LogitNormal": lambda: dict(mu=0.5, sigma=1.5),
    "MatrixNormal": lambda: dict(mu=np.zeros((2, 3)), rowcov=COV[:2, :2], colcov=COV),
    "Mixture": lambda: dict(
        w=[0.3, 0.7], comp_dists=[pm.Gamma.dist(2, 1), pm.LogNormal.dist(2, 0.3)]
    ),
    "Moyal": lambda: dict(mu=1, sigma=2),
    "MvGaussianRandomWalk": lambda: dict(
        mu=np.zeros(2), cov=COV[:2, :2], init_dist=first_pair(), steps=2
    ),
    "MvNormal": lambda: dict(mu=[1, 2, 3], cov=COV),
    "MvNormal in rows": lambda: dict(mu=np.ones(3), tau=COV, shape=(2, 3)),
    "MvStudentT": lambda: dict(nu=5, mu=np.ones(3), scale=COV),
    "MvStudentTRandomWalk": lambda: dict(
        nu=8, mu=np.zeros(2), scale=COV[:2, :2], init_dist=first_pair(), steps=2
    ),
    "Normal": lambda: dict(mu=[1, 200], sigma=[2, 0.01]),
    "NormalMixture": lambda: dict(w=[0.2, 0.8], mu=[-20, 5], sigma=[1, 2]),
    "Pareto": lambda: dict(alpha=2, m=3),
    "RandomWalk": lambda: dict(init_dist=normal(), innovation_dist=pm.Logistic.dist(0, 1), steps=3),
    "Rice": lambda: dict(nu=2, sigma=1.5),
    "SkewNormal": lambda: dict(mu=1, sigma=2, alpha=3),
    "SkewStudentT": lambda: dict(a=3, b=5, mu=1, sigma=2),
    "StickBreakingWeights": lambda: dict(alpha=2, K=3),
    "StudentT": lambda: dict(nu=3, mu=1, sigma=2),
    "Triangular": lambda: dict(lower=-1, c=0, upper=3),
    "Truncated": lambda: dict(dist=pm.Gamma.dist(2, 1), lower=1, upper=4),
    "Truncated on one side": lambda: dict(dist=pm.Laplace.dist(0, 1), upper=0.5),
    "TruncatedNormal": lambda: dict(mu=1, sigma=2, lower=0, upper=3),
    "Uniform": lambda: dict(lower=-1, upper=4),
    "VonMises": lambda: dict(mu=3, kappa=2),
    "Wald": lambda: dict(mu=1, lam=2),
    "Weibull": lambda: dict(alpha=1.5, beta=2),
    "ZeroSumNormal": lambda: dict(sigma=2, shape=4),
    "ZeroSumNormal on two axes": lambda: dict(sigma=2, n_zerosum_axes=2, shape=(3, 3)),
    "Normal ordered": lambda: dict(shape=3, transform=tr.ordered),
    "Normal ordered in rows": lambda: dict(mu=[[0], [5]], shape=(2, 3), transform=tr.ordered),
    "Normal ordered with unequal means": lambda: dict(mu=[-1, 0, 1], transform=tr.ordered),
    "Normal descending": lambda: dict(shape=3, transform=tr.Ordered(ascending=False)),
    "Normal ordered and positive": lambda: dict(shape=2, transform=tr.Ordered(positive=True)),
    "Gamma ordered": lambda: dict(alpha=2, beta=1, shape=3, transform=tr.ordered),
    "Uniform ordered": lambda: dict(shape=3, transform=tr.ordered),
    "Normal log": lambda: dict(transform=tr.log),
    "Normal logodds": lambda: dict(transform=tr.logodds),
    "Normal interval": lambda: dict(transform=tr.Interval(-1, 2)),
    "Normal circular": lambda: dict(sigma=3, transform=tr.circular),
    "Normal chain": lambda: dict(shape=2, transform=tr.Chain([tr.log, tr.ordered])),
    "Normal zero sum": lambda: dict(shape=3, transform=tr.ZeroSumTransform([-1])),
    "Gamma log_exp_m1": lambda: dict(alpha=2, beta=1, default_transform=tr.log_exp_m1),
    "Gamma untransformed": lambda: dict(alpha=2, beta=1, default_transform=None),
    "Uniform simplex": lambda: dict(shape=3, default_transform=tr.simplex),
    "Dirichlet sum_to_1": lambda: dict(a=[2.0, 3, 4], default_transform=tr.sum_to_1),
}
if IS_PYMC_5:
    ARGUMENTS["WishartBartlett"] = lambda: dict(S=COV[:2, :2], nu=4)
else:
    ARGUMENTS["Wishart"] = lambda: dict(V=COV[:2, :2], nu=4)
REFUSED = {
    "Censored": lambda: dict(dist=normal(), lower=-1, upper=1),
    "Flat": dict,
    "HalfFlat": dict,
    "HurdleGamma": lambda: dict(psi=0.6, alpha=2, beta=1),
    "HurdleLogNormal": lambda: dict(psi=0.6, mu=0, sigma=1),
    "ICAR": lambda: dict(W=RING),
}
QUICK = {
    "AR",
    "Dirichlet",
    "GaussianRandomWalk",
    "LKJCholeskyCov",
    "LKJCorr",
    "Normal ordered",
    "TruncatedNormal",
    "VonMises",
}


def model_of(case, arguments):
    with pm.Model() as model:
        getattr(pm, case.split()[0])("x", **arguments())
    return model


@pytest.mark.parametrize(
    "case", [c if c in QUICK else pytest.param(c, marks=pytest.mark.slow) for c in ARGUMENTS]
)
def test_prior_integrates_to_one(case):
    assert_normalised(ig.from_pymc(model_of(case, ARGUMENTS[case])))


@pytest.mark.parametrize("case", REFUSED)
def test_prior_with_no_normalised_density_is_refused_by_name(case):
    with model_of(case, REFUSED[case]) as model:
        pm.Normal("y", model["x"], 1, observed=np.ones(model["x"].type.shape))
    with pytest.raises(ig.ImproperPriorError, match=r"\['x'\]"):
        _ = ig.fit(ig.from_pymc(model), tolerance=0.05, min_ess=200, rng=0).log_evidence


def test_no_continuous_distribution_is_left_out():
    covered = {case.split()[0] for case in [*ARGUMENTS, *REFUSED]}
    abstract = {"Continuous", "Distribution", "SymbolicRandomVariable", "DensityDist", "Lognormal"}
    apart = {"DiracDelta", "PolyaGamma", "Simulator", "Wishart", "WishartBartlett"}
    counts = ("Ordered", "ZeroInflated", "HurdlePoisson", "HurdleNegative", "Discrete")
    shipped = {
        name
        for name in pm.distributions.__all__
        if not name.startswith(counts)
        and pm.Discrete not in getattr(getattr(pm, name), "__mro__", ())
    }
    assert shipped - covered - abstract - apart == set()
