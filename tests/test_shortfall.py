"""What happens when the checks pass and the goal is missed."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import integrand as ig
from integrand.api import fit as front


def test_the_budget_is_not_blamed_for_another_obstacle(monkeypatch):
    integrated = front.integrated
    monkeypatch.setattr(
        front, "integrated", lambda *a: replace(integrated(*a), error=0.5, obstacle="It is biased.")
    )
    with pytest.warns(
        ig.AccuracyWarning, match=r"^The run ended at an error of 0.5.*It is biased.$"
    ):
        ig.fit(ig.Model(lambda a: -(a**2), {"a": stats.norm()}, vectorized=True), rng=0)


def test_many_rare_events_leave_calls_for_a_sample(monkeypatch):
    result = ig.fit(ig.Model(lambda a: 0 * a, {"a": stats.norm()}, vectorized=True), rng=0)
    monkeypatch.setattr("integrand.api.running.MAX_CALLS", 30_000)
    edges = np.linspace(4, 5, 40)
    with pytest.warns(ig.AccuracyWarning):
        found = result.expect(lambda a: a[:, None] > edges, tolerance=1e-7, vectorized=True)
    assert found.error.min() < 1e-5
    assert np.all(np.abs(found.value - stats.norm.sf(edges)) < 4.5 * found.error)
