"""However a run is broken off, it carries on to the result of an unbroken one."""

import json
import os
import platform
import signal

import numpy as np
import pytest
from scipy import stats
from slow_models import (
    DATA,
    calls_in,
    figures,
    line,
    log_evidence_of_line,
    output_of,
    start,
    wait_until,
)

import integrand as ig
from integrand.api.resuming import opened, resume
from integrand.api.running import running
from integrand.engine.explore import default_starts
from integrand.run import checkpoint

# Resuming evaluates four stored points again by their rank, and two ends of each of two axes.
RECHECKED = 8


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The figures of an unbroken run, and the content of its checkpoint."""
    path = tmp_path_factory.mktemp("finished") / "kept"
    found = figures(ig.fit(line(), rng=3, checkpoint=path))
    assert found == figures(ig.fit(line(), rng=3))
    return found, path.read_bytes()


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kept"


def test_twenty_kills_at_random_moments_change_nothing(finished, log, path):
    script = """
import signal
log, path, total = sys.argv[1], sys.argv[2], int(sys.argv[3])
rng = np.random.default_rng(0)
for calls in np.sort(rng.integers(0.9 * total, size=20)):
    if (child := os.fork()) == 0:
        ig.fit(line(log, sleep=1e-3), rng=3, checkpoint=path)
        os._exit(0)
    wait_until(lambda: calls_in(log) >= calls)
    time.sleep(rng.uniform(0, 0.01))
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
"""
    expected, calls = finished[0], finished[0][-1]
    output_of(start(script, log, path, str(calls)))
    assert figures(ig.fit(line(log), rng=3, checkpoint=path)) == expected
    # A kill loses one spell, which has 128 calls at most, and half of that on average.
    assert calls_in(log) <= calls + 20 * (100 + RECHECKED)
    before = calls_in(log)
    assert figures(ig.fit(line(log), rng=3, checkpoint=path)) == expected
    assert calls_in(log) - before <= RECHECKED


def test_a_live_run_keeps_others_out_and_ctrl_c_leaves_its_calls(finished, log, path):
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    ig.fit(line(sys.argv[1], sleep=0.05), rng=3, checkpoint=sys.argv[2], workers=2)
except KeyboardInterrupt:
    print("interrupted")
"""
    process = start(script, log, path)
    try:
        wait_until(lambda: calls_in(log) > 40)
        with pytest.raises(ig.IntegrandError, match="Another run is using"):
            ig.fit(line(), rng=3, checkpoint=path)
    finally:
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
    assert output_of(process) == "interrupted\n"
    assert figures(ig.fit(line(log), rng=3, checkpoint=path)) == finished[0]
    assert calls_in(log) <= finished[0][-1] + RECHECKED + 4 * 2


def test_a_run_in_the_same_process_is_kept_out(path):
    def intrude(a, b):
        ig.fit(line(), checkpoint=path)

    with pytest.raises(ig.IntegrandError, match="Another run is using"):
        ig.fit(line(before=intrude), checkpoint=path)


def test_a_full_disk_loses_nothing(finished, log, path):
    script = """
import json, resource, warnings
_, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_001, hard))
def make_room(a, b):
    if calls_in(sys.argv[1]) == 1500:
        assert os.path.getsize(sys.argv[2]) == 20_001
        resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
with warnings.catch_warnings(record=True) as caught:
    result = ig.fit(line(sys.argv[1], before=make_room), rng=3, checkpoint=sys.argv[2])
print(json.dumps([figures(result), [str(warning.message) for warning in caught]]))
"""
    found, (warning,) = json.loads(output_of(start(script, log, path)))
    assert found == finished[0]
    assert "cannot be written" in warning
    assert figures(ig.fit(line(log), rng=3, checkpoint=path)) == found
    assert calls_in(log) <= found[-1] + RECHECKED


@pytest.mark.parametrize("length", [0, 9, 23, 30, 200, 5001, -1])
def test_a_half_written_file_gives_what_it_has(finished, log, path, length):
    expected, content = finished
    path.write_bytes(content[:length])
    assert figures(ig.fit(line(log), rng=3, checkpoint=path)) == expected
    first = calls_in(log)
    assert first <= (128 if length == -1 else expected[-1]) + RECHECKED
    assert figures(ig.fit(line(log), rng=3, checkpoint=path)) == expected
    assert calls_in(log) - first <= RECHECKED


def test_damage_in_the_middle_costs_one_record(finished, log, path):
    expected, content = finished
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :])
    assert figures(ig.fit(line(log), rng=3, checkpoint=path)) == expected
    assert RECHECKED < calls_in(log) <= 128 + RECHECKED


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (line(data=DATA + np.eye(6)[2] * 1e-3), {}, "other data"),
        (line(prior_sd=3.001), {}, "whose prior"),
        (line().fix(b=0), {}, "list of parameters"),
        (line(), {"rng": 4}, "whose rng, 3,"),
        (line(), {"start": {"a": 1}}, "whose start"),
        (line(), {"n_starts": 64}, "whose n_starts"),
    ],
)
def test_another_runs_checkpoint_is_left_alone(finished, path, model, options, message):
    path.write_bytes(finished[1])
    with pytest.raises(ig.IntegrandError, match=message):
        ig.fit(model, checkpoint=path, **{"rng": 3} | options)
    assert path.read_bytes() == finished[1]


def test_a_new_bound_that_cuts_only_a_tail_is_noticed(finished, path):
    whole = line()
    cut = ig.Model(
        lambda a, b: -np.inf if a > 2 else whole.log_likelihood(a=a, b=b), whole.parameters
    )
    path.write_bytes(finished[1])
    with pytest.raises(ig.IntegrandError, match="another likelihood"):
        ig.fit(cut, rng=3, checkpoint=path)
    assert path.read_bytes() == finished[1]


def test_a_likelihood_whose_nan_was_mended_is_another_one(path):
    def model(in_tail):
        def log_likelihood(a):
            return -np.inf if a < -2.5 else in_tail if a > 2.5 else -50 * a**2

        return ig.Model(log_likelihood, {"a": stats.norm()})

    ig.fit(model(np.nan), rng=0, checkpoint=path)
    with pytest.raises(ig.IntegrandError, match="gave nan now gives 0"):
        ig.fit(model(0.0), rng=0, checkpoint=path)


def test_a_likelihood_whose_gradient_was_mended_is_another_one(path):
    def model(sign):
        return ig.Model(lambda a: -(a**2), {"a": stats.norm(5)}, gradient=lambda a: sign * 2 * a)

    with pytest.raises(ig.ModelError, match="gradient does not match"):
        ig.fit(model(1), rng=0, checkpoint=path)
    with pytest.raises(ig.IntegrandError, match="another gradient"):
        ig.fit(model(-1), rng=0, checkpoint=path)


def test_another_log_prior_is_noticed(path):
    def model(sd):
        prior = stats.norm(0, sd).logpdf
        return ig.Model(
            lambda a: -(a**2), {"a": ig.real()}, log_prior=lambda a: prior(a), vectorized=True
        )

    ig.fit(model(1), rng=0, checkpoint=path)
    with pytest.raises(ig.IntegrandError, match="whose prior"):
        ig.fit(model(2), rng=0, checkpoint=path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"x,y\n1,2\n", "no checkpoint"), (b"integrand checkpoint 2\n...", "newer version")],
)
def test_a_foreign_file_is_left_alone(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ig.IntegrandError, match=message):
        ig.fit(line(), checkpoint=path)
    assert path.read_bytes() == content


def test_a_path_that_cannot_be_used_is_refused_before_any_call(log, tmp_path):
    for place in (tmp_path, tmp_path / "missing" / "kept", 3):
        with pytest.raises(ig.IntegrandError, match="checkpoint"):
            ig.fit(line(log), checkpoint=place)
    assert calls_in(log) == 0


def test_an_unseeded_run_carries_on_with_its_seed(finished, path):
    path.write_bytes(finished[1][:30_000])
    assert figures(ig.fit(line(), checkpoint=path)) == finished[0]


def test_a_finished_run_goes_on_to_a_tighter_goal(finished, log, path):
    path.write_bytes(finished[1])
    tolerance = finished[0][1] / 1.5
    result = ig.fit(line(log), rng=3, checkpoint=path, tolerance=tolerance)
    assert result.log_evidence.error <= tolerance
    assert figures(result) == pytest.approx(figures(ig.fit(line(), rng=3, tolerance=tolerance)))
    # Whatever the goal, the search is the same: its starts, and the screening of each.
    assert calls_in(log) < result.calls - 2 * default_starts(2)


def test_gradients_are_kept_too(path):
    calls = []

    def gradient(a):
        calls.append(a)
        return {"a": 1 - a}

    model = ig.Model(lambda a: -0.5 * (a - 1) ** 2, {"a": stats.norm()}, gradient=gradient)
    first = figures(ig.fit(model, rng=0, checkpoint=path))
    assert len(calls) > 1
    calls.clear()
    assert figures(ig.fit(model, rng=0, checkpoint=path)) == first
    assert len(calls) == 1  # It shows that the gradient is the same one.


def test_noise_is_not_hidden_by_stored_calls(path):
    noise = np.random.default_rng(0)
    model = ig.Model(lambda a: noise.normal(0, 0.01) - a**2, {"a": stats.norm()})
    with pytest.raises(ig.ModelError, match="noisy"):
        ig.fit(model, rng=0, checkpoint=path)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="It names kernels of that processor.")
def test_a_node_that_rounds_differently_reuses_the_calls(finished, log, path):
    script = """
import json
there, resumed = ig.fit(line(), rng=3), ig.fit(line(sys.argv[1]), rng=3, checkpoint=sys.argv[2])
print(json.dumps([figures(there), figures(resumed)]))
"""
    path.write_bytes(finished[1])
    process = start(script, log, path, environment={"OPENBLAS_CORETYPE": "Nehalem"})
    there, resumed = json.loads(output_of(process))
    if there == finished[0]:
        pytest.skip("This BLAS has no other kernels.")
    assert resumed == pytest.approx(finished[0], rel=1e-6)
    assert calls_in(log) < 0.03 * resumed[-1]
    assert path.read_bytes().startswith(finished[1])


@pytest.mark.parametrize(("count", "shift"), [(8, 1e-10), (64, 1e-7)])
def test_points_that_drifted_get_the_very_densities_of_the_first_run(log, path, count, shift):
    """Finite differences magnify any change in the last digit, the priors' too."""
    points, found = np.random.default_rng(0).normal(size=(count, 2)), []
    for drift in (0, shift):
        with opened(path, line()) as kept, running(line(log), 0, False, None) as run:
            resume(run, kept, np.empty((0, 2)), None)
            found.append(run.target(points + drift))
    assert np.array_equal(*found)
    assert kept.reused == count


def test_stored_calls_at_other_points_are_never_believed(finished, path, monkeypatch):
    """With any distance allowed, only the check by a new call stands in the way."""
    other = path.with_name("other")
    ig.fit(line(), rng=4, checkpoint=other)
    calls = other.read_bytes()
    settings_end = [c.index(b"\xf3\x1a\x9cR", 30) for c in (finished[1], calls)]
    spliced = finished[1][: settings_end[0]] + calls[settings_end[1] :]
    for distance in (checkpoint.SAME_POINT, 1e9):
        monkeypatch.setattr(checkpoint, "SAME_POINT", distance)
        monkeypatch.setattr(checkpoint, "CHECKED_POINT", max(distance, checkpoint.CHECKED_POINT))
        path.write_bytes(spliced)
        result = ig.fit(line(), rng=3, checkpoint=path)
        assert figures(result) == finished[0]
        assert "another path" in repr(result)


def test_runs_that_each_run_out_of_time_add_up(finished, path):
    model, stops = line(sleep=1e-3), []
    while len(stops) < 200:
        try:
            result = ig.fit(model, rng=3, checkpoint=path, max_seconds=1)
            break
        except (ig.UnreliableError, ig.AccuracyWarning) as stop:
            stops.append(str(stop))
    assert "Call fit again" in stops[0]
    evidence = result.log_evidence
    assert abs(evidence.value - log_evidence_of_line()) < 4.5 * evidence.error
    assert result.calls < 1.5 * finished[0][-1]
