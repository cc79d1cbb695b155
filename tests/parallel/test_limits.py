"""The limit in seconds, and the progress bar. Time here is a counter that each call advances."""

import re
import sys
import time

import numpy as np
import pytest
from slow_models import figures, line, log_evidence_of_line

import integrand as ig
from integrand.api.running import running


@pytest.fixture
def model(monkeypatch):
    """A model whose calls each take a second."""
    now = [0.0]

    def tick(a, b):
        now[0] += 1

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return line(before=tick)


def test_a_limit_that_is_not_reached_changes_nothing(model):
    assert figures(ig.fit(model, rng=0, max_seconds=1e5)) == figures(ig.fit(model, rng=0))


def test_a_limit_in_the_final_sample_gives_a_larger_honest_error(model):
    with pytest.warns(ig.AccuracyWarning, match=r"time ran out.*max_seconds"):
        result = ig.fit(model, rng=0, min_ess=20_000, max_seconds=10_000)
    assert 9_800 < time.monotonic() <= 10_010
    evidence = result.log_evidence
    assert abs(evidence.value - log_evidence_of_line()) < 4.5 * evidence.error < 0.05


@pytest.mark.parametrize("max_calls", [None, np.inf])
def test_a_limit_before_the_checks_gives_no_number(model, max_calls):
    with pytest.raises(ig.UnreliableError, match=r"100 seconds.*max_seconds") as caught:
        ig.fit(model, rng=0, max_seconds=100, max_calls=max_calls)
    assert caught.value.result.log_integral.error == np.inf
    assert caught.value.result.calls == time.monotonic() == 101


def test_a_named_method_stops_too(model):
    with pytest.raises(ig.UnreliableError, match="max_seconds"):
        ig.smc(model, rng=0, max_seconds=100)


@pytest.mark.parametrize("seconds", [0, -1, "60", np.nan])
def test_a_bad_limit_is_refused(seconds):
    with pytest.raises(ig.IntegrandError, match="max_seconds must be"):
        ig.fit(line(), max_seconds=seconds)


def test_the_bar_shows_stage_calls_error_and_time_left(model, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with running(model, 0, True, None, 3600) as run:
        run.target.enter("adapting")
        run.target(np.zeros((10, 2)))
        run.target.report(0.025, 100)
        run.target(np.zeros((10, 2)))
    shown = re.split(r" *\r", capsys.readouterr().err)
    assert "adapting: 10 calls, at most 59:50 left" in shown
    assert "adapting: 20 calls, error 0.025, about 01:30 left" in shown


def test_nothing_is_shown_off_a_terminal(model, capsys):
    ig.fit(model, rng=0)
    assert capsys.readouterr().err == ""
