"""The code in the manual, and the example behind `make demo`, run as they are written."""

import os
import re
import shlex
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from integrand.cli import main
from scripts.pages import PAGES, ROOT, blocks_of, commands_of, text_of

README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
EVIDENCE = re.compile(r"log evidence: (\S+) \(numerical error (\S+)\)")
# After these words come counts and checks, which change with a machine's rounding.
UNSTABLE = re.compile(r"(?<=sampling,).*|(?<=  ok  \w{5}).*|(?<=search:).*")


def assert_same_output(shown, printed):
    """The words agree, and so do the numbers, within the errors that their last digits imply."""
    shown, printed = (UNSTABLE.sub("", text) for text in (shown, printed))
    assert NUMBER.sub("#", shown).split() == NUMBER.sub("#", printed).split()
    for pair in zip(NUMBER.findall(shown), NUMBER.findall(printed), strict=True):
        one, other = map(Decimal, pair)
        unit = 10.0 ** max(one.as_tuple().exponent, other.as_tuple().exponent)
        # An error is 3 to 30 units of the last digit. The second limit holds the errors too.
        assert abs(one - other) <= min(120 * unit, 2 * min(abs(one), abs(other))), pair


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: page.name)
def test_the_code_on_a_page_runs_and_prints_what_is_shown(page, tmp_path):
    blocks, script = blocks_of(page), tmp_path / "page.py"
    script.write_text("print(end='\\f')\n".join(block["code"] for block in blocks), "utf-8")
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"}
    finished = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        encoding="utf-8",
    )
    assert finished.returncode == 0, finished.stderr
    for block, printed in zip(blocks, finished.stdout.split("\f"), strict=True):
        if block["shown"] is not None:
            assert_same_output(block["shown"], printed)


@pytest.mark.parametrize(
    "stale", ["mean 3.638 (error 0.003)", "mean 3.838 (error 0.030)", "sd 3.838 (error 0.003)"]
)
def test_stale_output_is_noticed(stale):
    assert_same_output("mean 3.831 (error 0.004)", "mean  3.838 (error 0.003)")
    with pytest.raises(AssertionError):
        assert_same_output(stale, "mean 3.838 (error 0.003)")


def assert_evidences(text, truths, most_error):
    for (value, error), truth in zip(EVIDENCE.findall(text), truths, strict=True):
        assert abs(float(value) - truth) < 4.5 * float(error) < 4.5 * most_error


def test_the_readme_shows_the_exact_evidence():
    exact = special.gammaln(23) - 23 * np.log(6) - special.gammaln([6, 7, 3, 6, 4]).sum()
    assert_evidences(text_of(README), [exact], 0.01)


def test_the_commands_of_the_tutorial_give_the_evidences_of_a_grid(tmp_path, monkeypatch, capsys):
    code, rings = blocks_of(TUTORIAL)[0]["code"], {}
    exec(code, rings)
    grid = np.linspace(-10, 10, 81)
    log_prior = stats.norm.logpdf(grid, 0, 2) + np.log(grid[1] - grid[0])
    terms = np.vectorize(rings["log_likelihood"])(grid[:, None], grid) + log_prior[:, None]
    truths = special.logsumexp(terms + log_prior), special.logsumexp(terms[:, grid == 0])

    monkeypatch.chdir(tmp_path)
    (tmp_path / "rings.py").write_text(code)
    assert [main(shlex.split(command)[1:]) for command in commands_of(TUTORIAL)] == [0] * 4
    assert_evidences(capsys.readouterr().out, truths, 0.01)
    assert_evidences(text_of(TUTORIAL), truths[:1], 0.01)


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: integrand\.(\w+)$", text_of(ROOT / "docs/reference.md"), re.M)
    assert sorted(listed) == sorted(ig.__all__)


def test_the_links_of_the_readme_lead_somewhere():
    links = re.findall(r"\]\(([^)#]+)", text_of(README))
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def test_the_demo_gives_the_known_evidences(tmp_path):
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/pima.py"], cwd=tmp_path, text=True
    )
    assert_evidences(output, [-257.2326, -259.8576], 0.03 / 4.5)
    assert "Bayes factor for leaving age out: 13." in output
