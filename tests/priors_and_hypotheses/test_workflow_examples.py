"""The examples run as they are written, and their figures match other routes to them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from closed_forms import SLEEP, assert_near, one_sided_log_factor, t_test_log_factor
from scipy import integrate, special, stats

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(EXAMPLES / name))


def assert_log_factor(table, name, null, truth):
    rows = table.loc[[null, name]]
    assert_near(np.diff(rows.log_evidence)[0], np.hypot(*rows.log_evidence_error), truth)


def test_the_sleep_example(run, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    table, scale = run("sleep_t_test.py")["table"], 0.5**0.5
    pyplot.close("all")
    assert_log_factor(table, "more or less", "the same", t_test_log_factor(SLEEP, scale))
    assert_log_factor(table, "more sleep", "the same", one_sided_log_factor(SLEEP, scale, 1))
    assert (tmp_path / "sleep_t_test.png").read_bytes().startswith(b"\x89PNG")


def test_the_loom_example(run):
    found = run("loom_breaks.py")
    y, design = np.log(found["breaks"]).ravel(), np.repeat(np.eye(3), 18, axis=0)
    steps, spreads = np.diff(np.eye(3), axis=0), np.linspace(0.2, 0.8, 41)

    def log_evidence(sd, is_falling):
        """Given the spread everything is normal, so one integral is left."""
        terms = []
        for spread in spreads:
            covariance = 1 + sd**2 * design @ design.T + spread**2 * np.eye(54)
            term = stats.multivariate_normal.pdf(y - 3, cov=covariance) * stats.halfnorm.pdf(spread)
            if is_falling:
                link = sd**2 * steps @ design.T
                gain = link @ np.linalg.inv(covariance)
                rises = gain @ (y - 3), sd**2 * steps @ steps.T - gain @ link.T
                term *= 6 * stats.multivariate_normal(*rises, seed=0).cdf([0, 0])
            terms.append(term)
        return np.log(integrate.trapezoid(terms, spreads)) - y.sum()

    for name, sd, is_falling in [
        ("equal", 0, False),
        ("free", 0.5, False),
        ("falling", 0.5, True),
        ("modest", 0.25, True),
    ]:
        evidence = found[name].log_evidence
        assert_near(evidence.value, evidence.error, log_evidence(sd, is_falling))
    assert found["modest"].calls == found["falling"].calls == 0


def test_the_enzyme_example(run):
    """Plain importance sampling from a t, which is refitted to its own weighted draws."""
    found, count = run("enzyme_kinetics.py"), 20_000
    for name, free in [("both", 5), ("top rate", 4)]:
        names = ["top", "half", "noise", "top_change", "half_change"][:free]
        centre, shape = [167, 0.06, 11, 0.2, 0][:free], np.diag([8, 0.01, 2, 0.05, 0.3][:free]) ** 2
        for seed in range(3):
            proposal = stats.multivariate_t(centre, shape, df=6, seed=seed)
            draws = proposal.rvs(count)
            draws = draws[(draws[:, :3] > 0).all(1)]
            values = dict(zip(names, draws.T, strict=True))
            log_weight = (
                found["log_likelihood"](**{"half_change": np.zeros(len(draws))} | values)
                + sum(found["priors"][key].logpdf(values[key]) for key in names)
                - proposal.logpdf(draws)
            )
            weights = special.softmax(log_weight)
            centre, shape = weights @ draws, np.cov(draws.T, aweights=weights)
        row, truth = found["mixed"].table.loc[name], special.logsumexp(log_weight) - np.log(count)
        error = np.hypot(row.log_evidence_error, np.linalg.norm(weights))
        assert_near(row.log_evidence, error, truth)
