"""What `fit` says when it passes its checks and misses its goal."""

from dataclasses import replace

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
