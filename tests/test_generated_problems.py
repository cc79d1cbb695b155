"""The generated problems' answers, checked by routes other than the ones that produced them."""

from __future__ import annotations

import itertools

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.problems.generated import FAMILIES, generate, quadrature, unimodal
from benchmarks.problems.generated.angles import log_bessel
from benchmarks.problems.generated.crosscheck import crosscheck, sizes
from benchmarks.problems.generated.factors import log_sphere_average
from benchmarks.problems.generated.hierarchies import log_gamma

# Thin ridges and funnels defeat the sampler in `crosscheck`. These families have a sharper check:
# the named parameters are jointly normal given the others.
NORMAL_BLOCKS = {
    "decays": ["weights"],
    "periodic": ["weights"],
    "smooth_change": ["weights"],
    "signed_product": ["sources"],
    "shrinkage": ["effects"],
    "normal_hierarchy": ["mu", "theta"],
}


def small_problems(family, most_dim):
    problems = (FAMILIES[family](np.random.default_rng(seed)) for seed in itertools.count())
    return (problem for problem in problems if sum(sizes(problem)) <= most_dim)


def is_scalar(prior):
    return not isinstance(prior, int) and np.ndim(prior.median()) == 0


def prior_draws(problem, count):
    rng = np.random.default_rng(0)
    return {
        name: (stats.norm() if isinstance(prior, int) else prior).rvs(
            count if is_scalar(prior) else (count, size), random_state=rng
        )
        for (name, prior), size in zip(problem.priors.items(), sizes(problem), strict=False)
    }


def quantile_grid(problem, names, steps):
    """A plain product grid and its log masses, by the midpoint rule on each prior's quantiles."""
    # The quantiles crowd towards both ends, where a posterior may sit in the prior's tail.
    crowding = stats.beta(3, 3)
    points = np.array(np.meshgrid(*[(np.arange(n) + 0.5) / n for n in steps]))
    points, values = points.reshape(len(names), -1), {}
    for name, axis in zip(names, crowding.cdf(points), strict=False):
        prior = problem.priors[name]
        values[name] = prior.ppf(axis if is_scalar(prior) else axis[:, None])
    return values, crowding.logpdf(points).sum(0) - np.log(steps).sum()


def integrate_normal_blocks(problem, names, others):
    """The log integral over these blocks and their mean, from differences of the joint density."""
    size_of = dict(zip(problem.priors, sizes(problem), strict=False))
    ends = np.cumsum([size_of[name] for name in names])
    count, unit = len(next(iter(others.values()))), np.eye(ends[-1])

    def f(point):
        blocks, total = {}, 0.0
        for name, value in zip(names, np.split(point, ends[:-1]), strict=False):
            prior = problem.priors[name]
            blocks[name] = np.tile(value, count if is_scalar(prior) else (count, 1))
            total += 0 if isinstance(prior, int) else prior.logpdf(value).sum()
        if problem.log_prior:
            total += problem.log_prior(np, **blocks, **others)
        return total + problem.log_likelihood(np, **blocks, **others)

    centre, up = f(0 * unit[0]), np.array([f(e) for e in unit])
    slope = (up - [f(-e) for e in unit]).T / 2
    curvature = (up[:, None] + up - centre - [[f(a + b) for b in unit] for a in unit]).T
    mean = np.linalg.solve(curvature, slope[..., None])[..., 0]
    log_volume = np.linalg.slogdet(curvature / (2 * np.pi))[1]
    return centre + (np.sum(slope * mean, 1) - log_volume) / 2, mean


def check_on_plain_grid(problem, names, steps):
    rest = [name for name in problem.priors if name not in names]
    others, log_mass = quantile_grid(problem, rest, steps if len(rest) > 1 else [20 * steps[0]])
    log_integral, mean = integrate_normal_blocks(problem, names, others)
    weights = special.softmax(log_integral + log_mass)
    assert special.logsumexp(log_integral + log_mass) == pytest.approx(
        problem.log_evidence, abs=3e-4
    )
    exact = np.hstack([problem.means[name] for name in names])
    assert weights @ mean == pytest.approx(exact, rel=1e-3, abs=1e-3)
    for name in problem.means.keys() & others.keys():
        assert weights @ others[name] == pytest.approx(problem.means[name], rel=1e-3, abs=1e-3)
    if problem.shares:
        shares = np.bincount(problem.mode_of(np, **others), weights)
        assert shares == pytest.approx(problem.shares, abs=1e-3)


@pytest.mark.parametrize("family", NORMAL_BLOCKS)
def test_answers_match_a_plain_grid(family):
    most_dim = {"shrinkage": 3, "normal_hierarchy": 8, "periodic": 4}.get(family, 5)
    check_on_plain_grid(next(small_problems(family, most_dim)), NORMAL_BLOCKS[family], (200, 100))


def check_modes_on_plain_grid(problem, steps):
    axis, step = np.linspace(-10, 10, steps, retstep=True)
    (dim,) = sizes(problem)
    x = np.stack(np.meshgrid(*[axis] * dim), -1).reshape(-1, dim)
    heights = problem.log_likelihood(np, x=x) + problem.priors["x"].logpdf(x).sum(1)
    masses = np.exp(heights - problem.log_evidence) * step**dim
    assert masses.sum() == pytest.approx(1, abs=3e-4)
    assert masses @ x == pytest.approx(problem.means["x"], abs=2e-3)
    assert np.bincount(problem.mode_of(np, x=x), masses) == pytest.approx(problem.shares, abs=1e-3)


def test_separated_modes_match_a_plain_grid():
    check_modes_on_plain_grid(next(small_problems("separated_modes", 1)), 20_000)


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {*NORMAL_BLOCKS, "separated_modes"}))
def test_answers_match_importance_sampling(family):
    problems = small_problems(family, {"normal_mixture": 6, "count_hierarchy": 7}.get(family, 5))
    if family == "count_hierarchy":
        next(problems)  # the first is a deep funnel
    effective, error, score = crosscheck(next(problems), np.random.default_rng(0))
    assert effective > 2000
    assert abs(error) < 0.03
    assert score < 4.5


@pytest.mark.parametrize(
    "shape", ["gaussian", "skewed", "heavy_tailed", "funnel", "banana", "warped", "cliff"]
)
def test_densities_match_their_samplers_in_twelve_dimensions(shape):
    rng = np.random.default_rng(1)
    density = getattr(unimodal, f"{shape}_density")(rng, 12)
    x = density.sample(rng, 50_000)
    if density.mean is not None:
        assert np.all(np.abs(x.mean(0) - density.mean) < 4.5 * stats.sem(x))
    # A shift preserves volume, so p / (p + shifted p) and its converse have equal means.
    shift = 0.1 * (x[0] - x[1])
    here = density.log_density(np, x)
    forward, back = (special.expit(density.log_density(np, x + s) - here) for s in (shift, -shift))
    assert abs(np.mean(forward - back)) < 4.5 * stats.sem(forward - back)


@pytest.mark.parametrize("family", FAMILIES)
def test_likelihoods_take_any_batch_shape(family):
    problem = FAMILIES[family](np.random.default_rng(7))
    draws = prior_draws(problem, 600)
    for function in filter(None, (problem.log_likelihood, problem.log_prior, problem.mode_of)):
        flat = function(np, **draws)
        assert flat.shape == (600,)
        assert np.all(flat < np.inf)
        stacked = {name: v.reshape(20, 30, *v.shape[1:]) for name, v in draws.items()}
        assert function(np, **stacked).ravel() == pytest.approx(flat)
        assert function(np, **{name: v[0] for name, v in draws.items()}) == pytest.approx(flat[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_jax_agrees_with_numpy(family):
    jax = pytest.importorskip("jax")
    problem = FAMILIES[family](np.random.default_rng(7))
    draws = prior_draws(problem, 5)
    with jax.enable_x64(True):
        traced = jax.jit(lambda values: problem.log_likelihood(jax.numpy, **values))(draws)
    assert np.asarray(traced) == pytest.approx(problem.log_likelihood(np, **draws))


def test_a_seed_fixes_its_problem():
    first, again = ([generate(seed)[1].log_evidence for seed in range(6)] for _ in range(2))
    assert first == again
    assert len(set(first)) == 6


def test_grid_finds_a_peak_between_its_first_nodes():
    def log_likelihood(x, y):
        return np.logaddexp(*(stats.norm(c, 1e-3).logpdf([x, y]).sum(0) for c in (0.21, 0.77)))

    grid = quadrature.integrate(log_likelihood, [stats.uniform()] * 2)
    assert grid.log_evidence == pytest.approx(np.log(2), abs=1e-5)


@pytest.mark.parametrize("dim", [2, 3, 10, 29])
def test_sphere_average_matches_kummers_function(dim):
    c = np.geomspace(1e-3, 1e4, 30)
    average = log_sphere_average(np.r_[np.ones(dim - 1), 0])(c)
    assert average == pytest.approx(np.log(special.hyp1f1((dim - 1) / 2, dim / 2, -c)), abs=1e-5)


def test_special_functions_match_scipy():
    x = np.geomspace(1e-3, 1e4, 200)
    assert log_gamma(np, x) == pytest.approx(special.gammaln(x), abs=1e-8)
    assert log_bessel(np, x) == pytest.approx(np.log(special.i0e(x)) + x, abs=1e-6)
