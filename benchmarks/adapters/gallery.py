"""Ten models of the kinds in the libraries' example galleries, as their users write them.

The putts are from Berry (1996, Statistics: A Bayesian Perspective), the hits from Efron and Morris
(1975, JASA 70, 311), and the admissions from Bickel, Hammel and O'Connell (1975, Science 187, 398).
The other data are simulated, at the sizes that the galleries use.
"""

import bambi as bmb
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pymc as pm
from scipy import special


def robust_regression():
    rng = np.random.default_rng(1)
    x = np.linspace(0, 1, 100)
    y = 1 + 2 * x + rng.normal(0, 0.5, 100)
    y[[10, 15, 20]] = 8, 6, 9
    with pm.Model() as model:
        line = pm.Normal("intercept", 0, 10) + pm.Normal("slope", 0, 10) * x
        nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfCauchy("sigma", 5)
        pm.StudentT("y", nu=nu, mu=line, sigma=sigma, observed=y)
    return model


def golf_putting():
    feet = np.arange(2, 21)
    tries = [
        1443,
        694,
        455,
        353,
        272,
        256,
        240,
        217,
        200,
        237,
        202,
        192,
        174,
        167,
        201,
        195,
        191,
        147,
        152,
    ]
    holed = [1346, 577, 337, 208, 149, 136, 111, 69, 67, 75, 52, 46, 54, 28, 27, 31, 33, 20, 24]
    margin, overshoot, allowed = (4.25 - 1.68) / 24, 1.0, 3.0
    with pm.Model() as model:
        # NUTS needs these starts: it stays in a second mode, with a tiny mass, if it reaches that.
        angle = pm.HalfNormal("angle_sd", initval=0.004)
        length = pm.HalfNormal("length_sd", initval=0.5)
        aimed = 2 * pm.math.invprobit(np.arcsin(margin / feet) / angle) - 1
        spread = (feet + overshoot) * length
        weighted = pm.math.invprobit((allowed - overshoot) / spread) - pm.math.invprobit(
            -overshoot / spread
        )
        pm.Binomial("holed", tries, pm.Deterministic("chance", aimed * weighted), observed=holed)
    return model


def batting_averages():
    hits = [18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7]
    with pm.Model() as model:
        mean = pm.Uniform("mean", 0, 1)
        weight = pm.Deterministic("weight", pm.math.exp(pm.Exponential("log_weight", 1.5)))
        ability = pm.Beta("ability", mean * weight, (1 - mean) * weight, shape=18)
        pm.Binomial("hits", 45, ability, observed=hits)
    return model


def radon():
    """Varying intercepts, centred, for 85 counties of very unequal size."""
    rng = np.random.default_rng(2)
    county = np.append(np.arange(85), rng.choice(85, 834, p=rng.dirichlet(np.full(85, 0.5))))
    floor = rng.binomial(1, 0.17, 919)
    y = rng.normal(1.5, 0.32, 85)[county] - 0.66 * floor + rng.normal(0, 0.73, 919)
    with pm.Model(coords={"county": range(85)}) as model:
        level = pm.Normal(
            "level", pm.Normal("mean", 0, 10), pm.Exponential("spread", 1), dims="county"
        )
        expected = level[pm.Data("index", county)] + pm.Normal("upstairs", 0, 10) * floor
        pm.Normal("y", expected, pm.Exponential("sigma", 1), observed=y)
    return model


def lkj_covariance():
    y = np.random.default_rng(3).multivariate_normal([1, -2], [[0.5, -0.3], [-0.3, 1]], 1000)
    with pm.Model() as model:
        lower, _, _ = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
        pm.MvNormal("y", pm.Normal("mean", 0, 1.5, shape=2), chol=lower, observed=y)
    return model


def normal_mixture():
    rng = np.random.default_rng(4)
    y = rng.normal(rng.choice([-5.0, 0, 5], 500))
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        means = pm.Normal("means", 0, 5, shape=3, transform=ordered, initval=[-4, 0, 4])
        weights, scales = pm.Dirichlet("weights", np.ones(3)), pm.HalfNormal("scales", 1, shape=3)
        pm.NormalMixture("y", weights, means, scales, observed=y)
    return model


def admissions():
    """Correlated intercepts and slopes for six departments."""
    applied = np.array([825, 108, 560, 25, 325, 593, 417, 375, 191, 393, 373, 341])
    admitted = np.array([512, 89, 353, 17, 120, 202, 138, 131, 53, 94, 22, 24])
    department, male = np.repeat(np.arange(6), 2), np.tile([1, 0], 6)
    mean = numpyro.sample("mean", dist.Normal(0, np.array([4.0, 1.0])))
    scales = numpyro.sample("scales", dist.HalfNormal(np.ones(2)))
    lower = scales[:, None] * numpyro.sample("correlation", dist.LKJCholesky(2, 2.0))
    effects = mean + numpyro.sample("offsets", dist.Normal(np.zeros((6, 2)))) @ lower.T
    logits = effects[department, 0] + effects[department, 1] * male
    numpyro.sample("admitted", dist.Binomial(applied, logits=logits), obs=admitted)


def ordinal_regression():
    rng = np.random.default_rng(5)
    x = rng.normal(size=50)
    y = np.digitize(1.5 * x + rng.logistic(size=50), [-1, 1])
    slope = numpyro.sample("slope", dist.Normal(0, 5))
    ordered = dist.transforms.OrderedTransform()
    cuts = numpyro.sample("cuts", dist.TransformedDistribution(dist.Normal().expand([2]), ordered))
    with numpyro.plate("rows", 50):
        numpyro.sample("y", dist.OrderedLogistic(x * slope, cuts), obs=y)


def sleep_study():
    rng = np.random.default_rng(6)
    subject, days = np.repeat(np.arange(18), 10), np.tile(np.arange(10.0), 18)
    start, slope = rng.normal(251, 25, 18), rng.normal(10, 6, 18)
    reaction = rng.normal(start[subject] + slope[subject] * days, 26)
    data = pd.DataFrame({"reaction": reaction, "days": days, "subject": subject.astype(str)})
    return bmb.Model("reaction ~ days + (days|subject)", data)


def voting():
    rng = np.random.default_rng(7)
    party, age = rng.choice(3, 400), rng.uniform(18, 90, 400)
    chance = special.expit(np.array([2.0, 0, -2.5])[party] - 0.02 * (age - 50) * (party == 1))
    data = pd.DataFrame(
        {"vote": rng.binomial(1, chance), "party": np.array([*"abc"])[party], "age": age}
    )
    return bmb.Model("vote ~ party + party:age", data, family="bernoulli")


PYMC = [robust_regression, golf_putting, batting_averages, radon, lkj_covariance, normal_mixture]
NUMPYRO = [admissions, ordinal_regression]
BAMBI = [sleep_study, voting]
