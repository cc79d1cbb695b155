"""A loaded result gives the figures of the one that was saved."""

import errno
import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from slow_models import DATA, line

import integrand as ig
from integrand.api.saving import load

VERSION_1 = Path(__file__).parent / "data" / "version-1.integrand"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.integrand"


def reloaded(result, path):
    result.save(path)
    load(path).save(path)  # Nothing is lost on the way back either.
    return load(path)


def assert_same(loaded, result, name):
    assert repr(loaded) == repr(result)
    pd.testing.assert_frame_equal(loaded.summary(), result.summary(), rtol=1e-9)
    assert loaded.log_integral == result.log_integral
    assert (loaded.calls, loaded.ess, loaded.seed) == (result.calls, result.ess, result.seed)
    assert loaded.diagnostics == result.diagnostics
    assert loaded.estimates == result.estimates
    for figure in (lambda r: r.expect(name), lambda r: r.quantile(name, [0.1, 0.9])):
        assert str(figure(loaded)) == str(figure(result))
    np.testing.assert_equal(loaded.draws(5, rng=0), result.draws(5, rng=0))


def test_constraints_angles_modes_and_fixed_values_survive(path):
    def log_likelihood(p, angle, x, held):
        return np.log(p[:, 0]) + 3 * np.cos(angle) - 8 * (x * x - held) ** 2

    priors = {
        "p": stats.dirichlet([2, 2, 2]),
        "angle": ig.periodic(0, 2 * np.pi),
        "x": stats.norm(),
        "held": stats.norm(),
    }
    result = ig.fit(ig.Model(log_likelihood, priors, vectorized=True).fix(held=2), rng=0)
    loaded = reloaded(result, path)
    assert_same(loaded, result, "p")
    assert len(loaded.modes) >= 2
    assert loaded.expect(lambda held, x: held * x).value == pytest.approx(
        2 * result.expect("x").value
    )
    assert ig.compare([loaded, result])["log_bayes_factor"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("method", "options", "own"),
    [
        (ig.laplace, {}, lambda r: (r.normals[0].standard_errors, r.expect("a", method="plug-in"))),
        (
            ig.importance,
            {"proposal": "prior"},
            lambda r: (r.log_weights, r.draws(3, 0, replace=False)),
        ),
        (ig.quadrature, {"rule": "sparse", "nodes": 5}, lambda r: r.expect(lambda a: a * a)),
        (ig.laplace, {"check": False}, lambda r: r.reference),
    ],
)
def test_a_named_method_keeps_its_own_parts(path, method, options, own):
    result = method(line(), rng=0, **options)
    loaded = reloaded(result, path)
    assert_same(loaded, result, "a")
    assert repr(own(loaded)) == repr(own(result))


def test_a_model_from_another_library_keeps_its_data_and_deterministics(path):
    import numpyro

    def model(y):
        a = numpyro.sample("a", numpyro.distributions.Normal(0, 3))
        numpyro.deterministic("square", a * a)
        numpyro.sample("y", numpyro.distributions.Normal(a, 1), obs=y)

    result = ig.fit(ig.from_numpyro(model, (DATA,)), rng=0)
    loaded = reloaded(result, path)
    assert_same(loaded, result, "square")
    np.testing.assert_array_equal(loaded.context.observed["y"], DATA)
    with pytest.raises(ig.IntegrandError, match="needs the model"):
        loaded.predict()


@pytest.mark.parametrize("method", [ig.fit, pytest.param(ig.laplace, marks=pytest.mark.slow)])
def test_a_marginalised_model_keeps_its_latents(path, method):
    counts = np.array([3.0, 0, 7, 2, 5])
    model = ig.from_jax(
        lambda mu, u: (counts * (mu + u) - np.e ** (mu + u)).sum(),
        {"mu": stats.norm(), "u": stats.norm(np.zeros(5))},
    )
    smaller = ig.marginalize(model, "u")
    result = method(smaller, rng=0)
    loaded = reloaded(result, path)
    assert repr(loaded) == repr(result)
    pd.testing.assert_frame_equal(loaded.summary(), result.summary(), rtol=1e-9)
    pd.testing.assert_frame_equal(loaded.latent_summary(), result.latent_summary(), rtol=1e-9)
    for h in ("u", lambda mu, u: mu + u[0]):
        assert str(loaded.expect(h)) == str(result.expect(h))
    assert loaded.draws(7)["u"].shape == loaded.predict(lambda u: u, 7).shape == (7, 5)
    with pytest.raises(ig.IntegrandError, match="marginalize cannot have a checkpoint"):
        ig.fit(smaller, checkpoint=path)


def test_refusals_and_failures_stay(path):
    bare = ig.fit(ig.Model(lambda x: -x * x, {"x": ig.real()}, vectorized=True), rng=0)
    with pytest.raises(ig.ImproperPriorError):
        _ = reloaded(bare, path).log_evidence
    with pytest.raises(ig.UnreliableError) as caught:
        ig.fit(line(), rng=0, max_calls=400)
    loaded = reloaded(caught.value.result, path)
    assert repr(loaded).startswith("UNRELIABLE")
    assert loaded.log_evidence.error == np.inf


def test_a_model_without_parameters(path):
    assert reloaded(ig.fit(ig.Model(lambda: -2.0, {})), path).log_evidence.value == -2


def test_what_needs_the_model_says_so(path):
    loaded = reloaded(ig.laplace(line(), rng=0), path)
    with pytest.raises(ig.IntegrandError, match="needs the model"):
        loaded.expect("a", method="tierney-kadane")
    with pytest.raises(ig.IntegrandError, match="needs the model"):
        loaded.reference.expect("a", tolerance=1e-6)


def test_a_loaded_result_can_be_a_proposal(path):
    result = ig.fit(line(), rng=0)
    again = ig.importance(line(), reloaded(result, path), n_draws=2000, rng=1)
    assert again.ess > 1500


def test_the_first_version_of_the_format_is_still_read():
    """The file holds `fit` of five Poisson counts that sum to 21, under a gamma(2) prior."""
    result, counts = load(VERSION_1), np.array([5, 6, 2, 5, 3])
    truth = special.gammaln(23) - 23 * np.log(6) - special.gammaln(counts + 1).sum()
    for estimate, exact in [(result.log_evidence, truth), (result.expect("rate"), 23 / 6)]:
        assert abs(estimate.value - exact) < 4.5 * estimate.error < 0.1


def rewritten(path, change):
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(path, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(member, old.read(member)))


def test_a_newer_file_is_refused(path):
    def newer(member, data):
        return json.dumps(json.loads(data) | {"version": 2}) if member.endswith("json") else data

    rewritten(path, newer)
    with pytest.raises(ig.IntegrandError, match=r"version 2.*Upgrade"):
        load(path)


def test_a_pickle_inside_is_never_run(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    rewritten(path, lambda member, data: pickled.getvalue() if member.endswith("npy") else data)
    with pytest.raises(ig.IntegrandError, match="damaged"):
        load(path)


def test_a_truncated_or_altered_file_is_refused(path):
    content = VERSION_1.read_bytes()
    altered = content[:2000] + bytes([content[2000] ^ 1]) + content[2001:]
    for broken in [altered, *(content[:n] for n in (0, 3, 100, len(content) // 2, -1))]:
        path.write_bytes(broken)
        with pytest.raises(ig.IntegrandError, match="truncated or damaged"):
            load(path)


def test_a_foreign_file_is_refused(tmp_path):
    (tmp_path / "table").write_text("x,y\n1,2\n")
    np.savez(tmp_path / "arrays.npz", x=np.ones(3))
    for name in ("table", "arrays.npz"):
        with pytest.raises(ig.IntegrandError, match=r"not a file that Result\.save wrote"):
            load(tmp_path / name)


def test_a_save_that_fails_leaves_the_old_file(path):
    resource, result = pytest.importorskip("resource"), load(VERSION_1)
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            result.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]
