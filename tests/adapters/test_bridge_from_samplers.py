"""The evidence of the eight schools, straight from each sampler's output."""

import pytest
import schools

import integrand as ig

pytestmark = pytest.mark.slow


def assert_schools(model, draws):
    evidence = ig.bridge(model, draws, rng=0).log_evidence
    assert evidence.error < 0.03
    assert abs(evidence.value - schools.LOG_EVIDENCE) < 5 * evidence.error


def test_pm_sample():
    pm = pytest.importorskip("pymc")
    with schools.in_pymc(centred=False) as model:
        data = pm.sample(1500, tune=500, chains=2, cores=1, random_seed=0, progressbar=False)
    assert_schools(ig.from_pymc(model), data)
    assert_schools(ig.from_pymc(schools.in_pymc(centred=True)), data)


def test_nutpie():
    nutpie = pytest.importorskip("nutpie")
    model = schools.in_pymc(centred=False)
    data = nutpie.sample(nutpie.compile_pymc_model(model), chains=4, seed=0, progress_bar=False)
    assert_schools(ig.from_pymc(model), data)


def test_numpyro_mcmc():
    infer, jax = pytest.importorskip("numpyro.infer"), pytest.importorskip("jax")
    kernel = infer.NUTS(schools.in_numpyro)
    mcmc = infer.MCMC(kernel, num_warmup=500, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.PRNGKey(0), False)
    assert_schools(ig.from_numpyro(schools.in_numpyro, (False,)), mcmc)


def test_bambi_fit():
    bmb = pytest.importorskip("bambi")
    from test_from_bambi import DATA

    model = bmb.Model("y ~ x + (1|g)", DATA)
    data = model.fit(2000, chains=2, cores=1, random_seed=0, target_accept=0.97, progressbar=False)
    imported = ig.from_pymc(model)
    bridged = ig.bridge(imported, data, rng=0).log_evidence
    fitted = ig.fit(imported, rng=0).log_evidence
    assert bridged.error < 0.05
    assert abs(bridged.value - fitted.value) < 5 * (bridged.error**2 + fitted.error**2) ** 0.5
