"""The marginal likelihood and its gradient, against dense algebra and other programs."""

from functools import partial

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, optimize, sparse, special, stats

import integrand as ig
from benchmarks.latent.problems import LAPLACE, PROBLEMS, QUADRATURE, bernoulli, lattice
from integrand.errors import OptionError
from integrand.latent import factors

N = 120
RNG = np.random.default_rng(0)
Y, X = RNG.normal(size=(2, N))
FIRST, SECOND = RNG.integers(N, size=(2, N))
BAND = np.eye(N) + 0.3 * np.eye(N, k=1)


def soft(x):
    """A concave function that is not quadratic."""
    return -jnp.sum(jnp.logaddexp(x, -0.5 * x))


def running_total(u, s):
    def step(carry, entry):
        last, before, total, count = carry
        term = soft(entry - s * last + 0.1 * before + jnp.asarray(Y)[count])
        return (entry, last, total + term, count + 1), None

    return jax.lax.scan(step, (0.0, 0.0, 0.0, 0), u, reverse=True)[0][2]


def recurrence(u, s):
    return soft(jax.lax.scan(lambda last, entry: (s * last + entry,) * 2, 0.0, u)[1])


# Each way to couple latents, and how many entries the upper triangle of its Hessian may have.
COUPLINGS = {
    "slopes": (lambda u, s: soft((u.reshape(-1, 2) * X.reshape(-1, 2)).sum(1) - s), 1.5 * N),
    "contests": (lambda u, s: soft(s * (u[FIRST] - u[SECOND]) + Y), 2 * N),
    "matrix": (lambda u, s: soft(BAND @ u - s), 2 * N),
    "quadratic form": (lambda u, s: -s * u @ (BAND @ u), 2 * N),
    "segments": (lambda u, s: soft(jax.ops.segment_sum(s * u, np.arange(N) // 10, 12)), 5.5 * N),
    "masked": (lambda u, s: -jnp.where(X > 0, (s * u - jnp.roll(u, 1) - Y) ** 2, 0).sum(), 2 * N),
    "scan": (running_total, 3 * N),
    "recurrence": (recurrence, N * N),
    "fourier": (lambda u, s: soft(s * jnp.fft.rfft(u).real / 10), N * N),
}


def value_and_slopes(model, **point):
    value, slopes = model.likelihood.with_gradient({k: np.array([v]) for k, v in point.items()}, 1)
    return value[0], [slope[0] for slope in slopes.values()]


def assert_gradient(model, **point):
    for name, slope in zip(point, value_and_slopes(model, **point)[1], strict=True):
        up, down = (model.log_likelihood(**point | {name: point[name] + h}) for h in (1e-4, -1e-4))
        assert slope == pytest.approx((up - down) / 2e-4, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("name", COUPLINGS)
def test_sparsity_is_found_and_matches_a_dense_laplace(name):
    coupling, most_entries = COUPLINGS[name]

    def joint(u, s):
        return coupling(u, s) + ig.iid_logpdf(u - 0.2, 1.5)

    model = ig.marginalize(ig.from_jax(joint, {"u": ig.real(N), "s": ig.real()}), "u", nodes=1)
    found, inner = model.log_likelihood(s=0.6), model.integral.inner
    assert len(inner.joint.layout.rows) <= most_entries
    mode = inner.solve(np.array([0.6])).mode.point
    with jax.enable_x64(True):
        both = jax.jit(lambda u: (jax.value_and_grad(joint)(u, 0.6), jax.hessian(joint)(u, 0.6)))
        (height, gradient), hessian = jax.tree.map(np.asarray, both(mode))
    assert np.abs(gradient).max() < 1e-6
    assert found == pytest.approx(
        height - np.linalg.slogdet(-hessian / (2 * np.pi))[1] / 2, abs=1e-7
    )
    if name in ("contests", "segments"):  # One for each way to the Hessian.
        assert_gradient(model, s=0.6)


@pytest.mark.parametrize(
    "name",
    ["grouped_2k", "ar1_5k"]
    + [
        pytest.param(n, marks=pytest.mark.slow)
        for n in ("grouped_20k", "crossed", "ar1_50k", "lattice")
    ],
)
def test_laplace_maximum_matches_glmmtmb_and_tmb(name):
    found = ig.maximum_likelihood(PROBLEMS[name]().marginal(nodes=1), rng=0)
    assert found.log_density == pytest.approx(LAPLACE[name], abs=1e-3)


@pytest.mark.parametrize("nodes", [25, None])
def test_quadrature_maximum_matches_lme4(nodes):
    found = ig.maximum_likelihood(PROBLEMS["grouped_2k"]().marginal(nodes), rng=0)
    assert found.log_density == pytest.approx(QUADRATURE["grouped_2k"], abs=1e-3)
    assert found.point["sigma"] == pytest.approx(1.202262, abs=1e-4)


def test_uneven_blocks_match_a_grid_and_have_exact_gradients():
    def parts(a, b, c, s):
        pair = -jnp.logaddexp(0, s * a + b) - jnp.logaddexp(0, -a) - (a * a + b * b) / (2 * s)
        return pair, -jnp.logaddexp(0, 3 * c + s) - c * c / 2

    full = ig.from_jax(
        lambda u, s: sum(parts(*u[np.array([0, 2, 1])], s)), {"u": ig.real(3), "s": ig.real()}
    )
    grid = np.linspace(-14, 14, 561)
    with jax.enable_x64(True):
        logs = [np.asarray(part) for part in parts(grid[:, None], grid, grid, 1.5)]
    truth = sum(map(special.logsumexp, logs)) + 3 * np.log(grid[1] - grid[0])
    assert ig.marginalize(full, "u").log_likelihood(s=1.5) == pytest.approx(truth, abs=1e-3)
    assert_gradient(ig.marginalize(full, "u", nodes=2), s=1.5)


def test_bounded_latents_carry_their_jacobians():
    counts = np.array([3.0, 8.0, 5.0])

    def joint(rate, chance, debt, shape):
        gamma = partial(jax.scipy.stats.gamma.logpdf, a=shape)
        beta = counts * jnp.log(chance) + shape * jnp.log1p(-chance)
        return jnp.sum(gamma(rate) + counts * jnp.log(rate) - rate + beta) + gamma(2 - debt)

    latents = {
        "rate": ig.positive(3),
        "chance": ig.interval(0, 1, 3),
        "debt": ig.interval(-np.inf, 2),
    }
    model = ig.marginalize(ig.from_jax(joint, latents | {"shape": ig.positive()}), latents)
    truth = special.gammaln(counts + 4) - special.gammaln(4) - (counts + 4) * np.log(2)
    truth += special.betaln(counts + 1, 5)
    assert model.log_likelihood(shape=4) == pytest.approx(truth.sum(), abs=1e-3)


@pytest.mark.parametrize("size", [150, pytest.param(1000, marks=pytest.mark.slow)])
def test_dense_gaussian_process(size):
    places = np.linspace(0, 10, size)
    y, distance = np.sin(places), np.abs(places[:, None] - places)

    def prior(f, length):
        return jax.scipy.stats.multivariate_normal.logpdf(
            f, np.zeros(size), jnp.exp(-distance / length)
        )

    parameters = {"f": ig.real(size), "length": stats.gamma(2)}
    full = ig.from_jax(lambda f: ig.iid_logpdf(y - f, 0.3), parameters, log_prior=prior)
    value, slopes = value_and_slopes(ig.marginalize(full, "f"), length=2.0)

    def truth(length):
        return stats.multivariate_normal.logpdf(
            y, cov=np.exp(-distance / length) + 0.09 * np.eye(size)
        )

    assert value == pytest.approx(truth(2.0), abs=1e-6)
    assert slopes[0] == pytest.approx((truth(2.001) - truth(1.999)) / 0.002, rel=1e-5)


def test_a_few_parameters_of_a_numpy_model():
    def log_likelihood(rate, noise):
        return stats.norm.logpdf(Y[:10] + 2, np.log(rate), noise).sum()

    full = ig.Model(log_likelihood, {"rate": stats.gamma(3), "noise": stats.expon()})

    def truth(noise):
        density = lambda r: np.exp(log_likelihood(r, noise)) * stats.gamma.pdf(r, 3)  # noqa: E731
        return np.log(integrate.quad(density, 0, 60, epsabs=0)[0])

    model = ig.marginalize(full, "rate")
    assert model.log_likelihood(noise=0.7) == pytest.approx(truth(0.7), abs=1e-5)
    best = optimize.minimize_scalar(lambda s: -truth(s), bounds=(0.3, 3), options={"xatol": 1e-3})
    assert ig.maximum_likelihood(model).log_density == pytest.approx(-best.fun, abs=1e-4)


def test_many_linear_coefficients_of_a_numpy_model_are_exact():
    design = RNG.normal(size=(N, 8)) * 10.0 ** np.arange(-3, 5)
    parameters = {"beta": stats.norm(np.zeros(8), 10.0 ** np.arange(3, -5, -1))}
    full = ig.Model(lambda beta: ig.iid_logpdf(Y - design @ beta, 1.0), parameters)
    scaled = design * parameters["beta"].std()
    truth = stats.multivariate_normal.logpdf(Y, cov=np.eye(N) + scaled @ scaled.T)
    assert ig.marginalize(full, "beta").log_likelihood() == pytest.approx(truth, abs=1e-5)


def test_a_bare_hyperparameters_prior_stays_out_of_the_likelihood():
    parameters = {"u": ig.real(N), "sigma": ig.positive()}
    full = ig.from_jax(
        lambda u: ig.iid_logpdf(Y - u, 1.0),
        parameters,
        log_prior=lambda u, sigma: ig.iid_logpdf(u, sigma) - sigma,
    )
    model, truth = ig.marginalize(full, "u"), stats.norm.logpdf(Y, 0, np.sqrt(1.25)).sum()
    assert model.log_likelihood(sigma=0.5) == pytest.approx(truth)
    assert model.prior({"sigma": np.array([0.5])}, 1) == pytest.approx(-0.5)
    assert ig.fit(model.fix(sigma=0.5), rng=0).log_evidence.value == pytest.approx(truth)


def test_a_pickled_model_gives_the_same_value():
    full = ig.Model(lambda u, s: ig.iid_logpdf(u - 1, s), {"u": stats.norm(), "s": stats.expon()})
    model, point = ig.marginalize(full, "u"), {"s": 1.0}
    before = model.log_likelihood(**point)
    assert cloudpickle.loads(cloudpickle.dumps(model)).log_likelihood(**point) == pytest.approx(
        before
    )


def marginal(joint, size=N, **options):
    return ig.marginalize(ig.from_jax(joint, {"u": ig.real(size), "s": ig.real()}), "u", **options)


@pytest.mark.parametrize(
    "joint",
    [
        lambda u, s: bernoulli(1.0, u + s),
        lambda u, s: s * jnp.sum(u**2),
        lambda u, s: ig.iid_logpdf(jnp.diff(u), s),
        lambda u, s: ig.iid_logpdf(u[1:], s),
        lambda u, s: -s * jnp.sum((u - 1) ** 4),
    ],
    ids=["separated", "unbounded", "improper walk", "unused", "quartic"],
)
def test_no_mode_is_an_error_that_names_the_point(joint):
    with pytest.raises(ig.ModelError, match=r"no mode at s=0\.75"):
        marginal(joint).log_likelihood(s=0.75)


def test_methods_report_that_there_is_no_mode():
    model = marginal(lambda u, s: bernoulli(1.0, u + s))
    for method in (ig.fit, ig.maximum_likelihood):
        with pytest.raises(ig.ModelError, match="no mode at s="):
            method(model, rng=0)


@pytest.mark.parametrize(
    "joint",
    [
        lambda u, s: ig.iid_logpdf(u**2 - 4 - s, 1.0) - s * s,
        lambda u, s: (
            ig.iid_logpdf(u, 2.0) - 3 * jnp.sum(jnp.log1p((u - 12 - s) ** 2 * 4)) - 99 * s * s
        ),
    ],
    ids=["sign", "outlier"],
)
def test_a_second_mode_is_an_error_that_names_the_point(joint):
    model = marginal(joint, size=5)
    with pytest.raises(ig.ModelError, match=r"second mode at s=0\.25.* u\["):
        model.log_likelihood(s=0.25)
    for method in (ig.fit, ig.maximum_likelihood):
        with pytest.raises(ig.ModelError, match="second mode at s="):
            method(model, rng=0)


@pytest.mark.parametrize(
    ("term", "is_smooth"),
    [
        (lambda gap: -0.3 * jnp.maximum(gap - 1, 0), False),
        (lambda gap: -0.3 * (gap > 1), False),
        (lambda gap: jnp.where(gap > 1.5, -jnp.inf, 0), False),
        (lambda gap: -(jnp.maximum(gap - 1, 0) ** 2), True),
        (lambda gap: 2 * jnp.log(1.5 - gap), True),
    ],
    ids=["kink", "step", "wall", "jump in curvature", "fading edge"],
)
def test_a_corner_within_the_mass_of_coupled_latents_is_refused(term, is_smooth):
    model = marginal(lambda u, s: ig.ar1_logpdf(u, s, 0.5) + jnp.sum(term(u)), size=6)
    if is_smooth:
        assert np.isfinite(model.log_likelihood(s=1.0))
    else:
        with pytest.raises(ig.ModelError, match="not smooth at s=1"):
            model.log_likelihood(s=1.0)


def test_a_smooth_density_written_with_abs_is_right_at_zero():
    y = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 1.0]])

    def joint(u, s):  # The form that NumPyro gives Bernoulli's density.
        logit = s + u[:, None]
        softplus = jnp.clip(logit, 0) + jnp.log1p(jnp.exp(-jnp.abs(logit)))
        return jnp.sum(y * logit - softplus) + ig.iid_logpdf(u, 1.0)

    grid = np.linspace(-9, 9, 181)
    chances = special.expit(np.multiply.outer(2 * y - 1, grid)).prod(1)
    truth = np.log(0.1 * chances @ stats.norm.pdf(grid)).sum()
    assert marginal(joint, size=3).log_likelihood(s=0.0) == pytest.approx(truth, abs=1e-5)


def test_a_field_is_right_when_old_factors_are_reused():
    model, hyper = lattice(40, seed=0).marginal(), np.array([1.0, 0.3, 0.5, 0.9])
    inner = model.integral.inner
    fresh = inner.solve(hyper)
    upper = inner.joint.layout.matrix(fresh.mode.precision).toarray()
    inverse = np.linalg.inv(upper + np.triu(upper, 1).T)
    entries = inner.joint.layout.rows, inner.joint.layout.columns
    assert inner.factor.covariance() == pytest.approx(inverse[entries])
    model.forget()
    inner.solve(0.9 * hyper)
    assert inner.factor.is_reusable
    assert inner.solve(hyper).laplace == pytest.approx(fresh.laplace, abs=1e-6)


@pytest.mark.parametrize("mix", [jnp.cumsum, lambda u: u - u.mean(), lambda u: u.sum()])
def test_a_dense_hessian_is_refused(mix):
    with pytest.raises(ig.ModelError, match=r"100,000 latents.* too dense"):
        marginal(lambda u, s: ig.iid_logpdf(mix(u), s), size=100_000)


def test_fill_is_counted_before_it_is_allocated(monkeypatch):
    size, order = 3000, RNG.permutation(3000)
    monkeypatch.setattr(factors, "MOST_FILL", 20 * size)
    marginal(lambda u, s: ig.ar1_logpdf(u[order], s, 0.5), size)
    first, second = RNG.integers(size, size=(2, 4 * size))
    with pytest.raises(ig.ModelError, match="too dense"):
        marginal(lambda u, s: ig.iid_logpdf(u[first] - u[second], s), size)


def test_bad_arguments_are_named():
    full = ig.Model(lambda u: -u @ u, {"u": ig.real(400)})
    for call, message in [
        (lambda: ig.marginalize(full, "v"), "latent must name"),
        (lambda: ig.marginalize(full, []), "latent must name"),
        (lambda: ig.marginalize(None, "u"), "Expected a Model"),
        (lambda: ig.marginalize(full, "u"), "at most 20 latents"),
        (lambda: ig.fit(full), "marginalize"),
    ]:
        with pytest.raises(ig.ModelError, match=message):
            call()
    with pytest.raises(OptionError, match="positive integer"):
        ig.marginalize(full, "u", nodes=0)
    with pytest.raises(OptionError, match="independent groups"):
        marginal(lambda u, s: ig.ar1_logpdf(u, s, 0.5), nodes=5)


def test_building_blocks_match_dense_normals():
    lags, x = np.abs(np.subtract.outer(*2 * [np.arange(6)])), Y[:12].reshape(2, 6)
    sums = np.tril(np.ones((6, 6)))
    twice = sums @ np.block([[1, np.zeros((1, 5))], [np.zeros((5, 1)), sums[1:, 1:]]])
    graph = (lags == 1) * (np.arange(6) < 5) * (np.arange(6) < 5)[:, None] * 2.0
    precision = np.diag(np.maximum(graph.sum(1), 1)) - 0.8 * graph
    for found, covariance in [
        (ig.iid_logpdf(x, 2.0), 4 * np.eye(6)),
        (ig.ar1_logpdf(x, 2.0, -0.7), 4 * (-0.7) ** lags),
        (ig.random_walk_logpdf(x, 2.0, initial_sigma=3.0), sums * [9, 4, 4, 4, 4, 4] @ sums.T),
        (
            ig.random_walk_logpdf(x, 2.0, initial_sigma=3.0, order=2),
            twice * [9, 9, 4, 4, 4, 4] @ twice.T,
        ),
        (ig.car_logpdf(sparse.csr_array(graph))(x, 2.0, 0.8), 4 * np.linalg.inv(precision)),
    ]:
        assert found == pytest.approx(stats.multivariate_normal.logpdf(x, cov=covariance).sum())
    with pytest.raises(ig.ModelError, match="symmetric"):
        ig.car_logpdf(np.triu(graph))


def test_a_large_car_field_keeps_its_constant():
    size = 2000
    ring = sparse.diags_array([1.0] * 4, offsets=[1, -1, size - 1, 1 - size], shape=(size, size))
    logpdf, cosines = ig.car_logpdf(ring), np.cos(2 * np.pi * np.arange(size) / size)
    for rho in (-0.999, 0.0, 0.6, 0.9999):
        truth = np.log(2 * (1 - rho * cosines) / (2 * np.pi)).sum() / 2
        assert logpdf(np.zeros(size), 1.0, rho) == pytest.approx(truth, abs=1e-4)
    field = marginal(lambda u, s: logpdf(u, 0.5, s), size)
    assert value_and_slopes(field, s=0.9) == (
        pytest.approx(0, abs=1e-4),
        [pytest.approx(0, abs=1e-3)],
    )


def test_a_log_likelihood_whose_quadrature_has_not_settled_warns():
    def log_likelihood(level, u):
        return -0.75 * jnp.log1p((u - level) ** 2).sum()

    model = ig.marginalize(ig.from_jax(log_likelihood, {"level": ig.real(), "u": ig.real(2)}), "u")
    with pytest.warns(ig.AccuracyWarning, match="not settled at level=.*109 nodes") as caught:
        model.log_likelihood(level=0.0)
    assert caught[0].filename == __file__
