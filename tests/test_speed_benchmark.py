"""The arithmetic of the comparison with other samplers, on figures that can be checked by eye."""

import math

import pytest

from benchmarks.speed import tables
from benchmarks.speed.gains import Gain, gain, median_row, to_equal_error, to_equal_ess
from benchmarks.speed.measure import measure, read_rows
from benchmarks.speed.page import FILES, PAGE, filled


def row(sampler, calls, cpu_s, problem="p", **found):
    return {"sampler": sampler, "problem": problem, "calls": calls, "cpu_s": cpu_s, **found}


OURS = row("fit", 1000, 0.5, miss=0.004, error=0.005, ess=2000, parameters=3)
ROUGH = row("dynesty", 500, 1, miss=-0.1, error=0.1, ess=500)
FINE = row("nautilus", 8000, 200, miss=0.01, error=0.008, ess=20_000)
WRONG = row("smc", 10, 0.1, miss=-1, error=0.01, ess=8000)
CAPPED = row("pocomc", 3000, 150)


@pytest.mark.parametrize(
    ("cost", "factor", "ratio", "peer"),
    [
        ("calls", to_equal_error, 8, "nautilus"),
        ("cpu_s", to_equal_error, 200, "dynesty"),
        ("calls", to_equal_ess, 4, "nautilus"),
        ("cpu_s", to_equal_ess, 40, "dynesty"),
    ],
)
def test_the_gain_is_over_the_cheapest_right_peer_once_scaled(cost, factor, ratio, peer):
    found = gain(OURS, [ROUGH, FINE, WRONG, ROUGH | {"problem": "q", cost: 0}], cost, factor)
    assert (found.least, found.most, found.peer) == (*[pytest.approx(ratio)] * 2, peer)


def test_setup_is_paid_once():
    compiled = [ROUGH | {"setup_s": 0.5}]
    assert gain(OURS, compiled, "cpu_s", to_equal_error).least == pytest.approx(101)
    assert gain(OURS, compiled, "calls", to_equal_error).least == pytest.approx(50)


def test_a_capped_peer_gives_only_a_lower_bound():
    found = gain(OURS, [FINE, CAPPED], "calls", to_equal_error)
    assert tables.gain_range(found) == "3 to 8 (nautilus)"
    assert gain(OURS, [WRONG, CAPPED], "cpu_s", to_equal_ess) == Gain(300, math.inf, None)


def test_misses_of_opposite_signs_do_not_cancel():
    assert median_row([OURS | {"miss": miss} for miss in (-3, 1, 2)], "p")["miss"] == 2


def test_the_mean_of_bounds_is_a_bound_and_leaves_out_their_calls():
    fits = [OURS, OURS | {"problem": "q"}]
    lines = tables.survey_table(fits, [FINE, CAPPED | {"problem": "q", "cpu_s": 50}]).splitlines()
    assert lines[2:] == [
        "| `p` | 3 | 1,000 | 0.5 | 8 | 400 |",
        "| `q` | 3 | 1,000 | 0.5 | | > 100 |",
        "| Geometric mean | | | | 8 | > 200 |",
    ]


def test_bold_marks_the_wins_of_right_answers():
    assert tables.runs_table([OURS], [ROUGH, FINE, WRONG, CAPPED]).splitlines()[3:] == [
        "| | dynesty | **500** | 1 | 0.1 | 0.1 | 500 | 1 |",
        "| | nautilus | 8,000 | 200 | 0.01 | 0.008 | **20,000** | **0.4** |",
        "| | PyMC SMC | 10 | 0.1 | 1, wrong | 0.01 | 8,000 | 0.0013 |",
        "| | pocoMC | > 3,000 | > 150 | capped | | | |",
    ]


def test_losses_name_the_peer_or_are_undecided():
    lines = tables.losses_table([OURS], [OURS | {"calls": 3500}], [ROUGH, FINE, WRONG, CAPPED])
    assert [line.split(" | ")[1] for line in lines.splitlines()[2:]] == [
        "`p` (dynesty) |",
        "`p` (nautilus) |",
        *["None |"] * 4,
        "`p` (undecided) |",
        "None |",
    ]


def test_a_capped_run_keeps_its_calls_and_is_not_run_again(tmp_path):
    pytest.importorskip("dynesty")
    path = tmp_path / "rows.jsonl"
    [capped] = measure(["dynesty"], ["log_gamma"], path, cap=0.5)
    assert capped["calls"] > 0 and "miss" not in capped
    assert measure(["dynesty"], ["log_gamma"], path, cap=0.5) == read_rows(path) == [capped]


def test_the_page_shows_the_rows():
    page = PAGE.read_text("utf-8")
    assert (
        filled(page.replace("| `radiata` |", "| stale |"), *map(read_rows, FILES.values())) == page
    )
