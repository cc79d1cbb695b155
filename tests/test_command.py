"""The `integrand` command, in real processes that cannot import any extra."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import integrand as ig
from integrand.cli import main

MODEL = """\
import numpy as np
from scipy import stats
import integrand as ig

def log_likelihood(rate):
    return 21 * np.log(rate) - 5 * rate

model = ig.Model(log_likelihood, {"rate": stats.gamma(2)}, vectorized=True)
null = model.fix(rate=3)
"""
TRUTH = special.gammaln(23) - 23 * np.log(6)
EXTRAS = ["matplotlib", "corner", "arviz", "jax", "joblib", "cloudpickle", "threadpoolctl", "numba"]
BARE = (
    f"import runpy, sys; sys.modules.update(dict.fromkeys({EXTRAS})); "
    "runpy.run_module('integrand', run_name='__main__')"
)
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(ig.__file__).parents[1])}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    Path("model.py").write_text(MODEL)
    return tmp_path


def process(line, start=("-c", BARE)):
    command = [sys.executable, *start, *line.split()]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)


@pytest.fixture
def run(capfd):
    """The same in this process, which spares a second of imports."""

    def run(line):
        status = main(line.split())
        return subprocess.CompletedProcess(line, status, *capfd.readouterr())

    return run


def test_fit_show_and_compare_need_no_extras(run):
    Path("model.py").write_text(MODEL + "import os; print('chat'); os.write(1, b'chat')")
    fitted = process("fit model.py --out free --seed 3 --json")
    found = json.loads(fitted.stdout)
    assert (fitted.returncode, found["seed"], fitted.stderr.count("chat")) == (0, 3, 2)
    assert abs(found["value"] - TRUTH) < 4.5 * found["error"] < 0.05
    assert found["summary"]["rate"]["mean"] == pytest.approx(23 / 6, abs=0.05)
    shown = json.loads(process("show free --json").stdout)
    assert (shown["value"], shown["text"]) == (found["value"], found["text"])
    assert run("fit model.py --model null --out three --json").returncode == 0
    best, other = json.loads(process("compare free three --json").stdout)
    assert (best["model"], other["model"]) == ("three", "free")
    assert other["log_bayes_factor"] == pytest.approx(found["value"] - 21 * np.log(3) + 15)
    assert f"{other['probability']:.2f}"[:3] in run("compare free three").stdout
    assert run("show free").stdout == f"{ig.load('free')}\n"
    assert run("show free --report").stdout.startswith(found["text"])


def test_an_unreliable_fit_has_its_own_status_and_is_kept(run):
    fitted = process("fit model.py --max-calls 100 --out poor --json")
    assert (fitted.returncode, json.loads(fitted.stdout)["reliable"]) == (3, False)
    assert "max_calls" in fitted.stderr
    assert run("show poor").returncode == run("compare poor").returncode == 3


def test_workers_import_the_neighbours_of_the_file_and_change_nothing(run):
    Path("lib").mkdir()
    Path("lib/counts_of_test.py").write_text("def total():\n    return 21\n")
    Path("lib/m.py").write_text(
        "import counts_of_test\n" + MODEL.replace("21", "counts_of_test.total()")
    )
    shared = process("fit lib/m.py --seed 1 --workers 2", ("-m", "integrand"))
    assert shared.stdout.split("\n")[0] == run("fit model.py --seed 1").stdout.split("\n")[0]


@pytest.mark.skipif(os.name != "posix", reason="It sends a signal.")
def test_an_interrupted_fit_resumes_from_its_checkpoint(run):
    stop = f"CALLS.append(len(rate)); sum(CALLS) < 800 or os.kill(os.getpid(), {signal.SIGINT:d})"
    # A job that a shell starts in the background ignores the signal.
    heed = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    Path("stops.py").write_text(
        f"import os, signal; CALLS = []; {heed}\n"
        + MODEL.replace("    return", f"    {stop}\n    return")
    )
    stopped = process("fit stops.py --seed 5 --checkpoint calls --out free")
    assert (stopped.returncode, stopped.stderr) == (130, "integrand: interrupted\n")
    resumed = json.loads(run("fit model.py --checkpoint calls --out free --json").stdout)
    whole = json.loads(run("fit model.py --seed 5 --json").stdout)
    assert (resumed["seed"], resumed["value"]) == (5, whole["value"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out old", "exists"),
        ("--out missing/new", "cannot be written"),
        ("--out new/", "plain file"),
        ("--out . --force", "plain file"),
        (f"--out {'x' * 300}", "cannot be written"),
        ("--out model.py --force", "also the model's file"),
        ("--out new --checkpoint ./new", "also the checkpoint"),
    ],
)
def test_a_bad_destination_is_refused_before_the_model_runs(run, folder, options, message):
    Path("model.py").write_text("open('ran', 'w')")
    Path("old").write_text("precious")
    refused = run(f"fit model.py {options}")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert message in refused.stderr
    assert {path.name for path in folder.iterdir()} == {"model.py", "old"}
    assert Path("old").read_text() == "precious"


def test_force_replaces_where_the_command_began(run, folder):
    Path("old").write_text("stale")
    Path("elsewhere").mkdir()
    Path("model.py").write_text(MODEL + "import os; os.chdir('elsewhere')")
    assert run("fit model.py --out old --force").returncode == 0
    assert ig.load(folder / "old").log_evidence.value == pytest.approx(TRUTH, abs=0.05)


@pytest.mark.parametrize("meanwhile", ["Path('to/out').write_text('other')", "Path('to').rmdir()"])
def test_a_finished_fit_survives_a_destination_that_goes_bad(run, folder, meanwhile):
    Path("to").mkdir()
    Path("model.py").write_text(f"{MODEL}from pathlib import Path; {meanwhile}")
    fitted = run("fit model.py --out to/out")
    (rescued,) = folder.rglob("rescued-*")
    assert fitted.returncode == 4
    assert rescued.name in fitted.stderr
    assert fitted.stdout == f"{ig.load(rescued)}\n"
    assert not Path("to").exists() or Path("to/out").read_text() == "other"


@pytest.mark.parametrize(
    ("source", "line", "parts"),
    [
        ("", "fit other.py", ["no file 'other.py'"]),
        ("", "fit model.py", ["defines no model"]),
        ("model = 3", "fit model.py", ["not an integrand Model"]),
        ("\nmodel = (", "fit model.py", ["model.py, line 2", "SyntaxError"]),
        ("import sys; sys.exit(0)", "fit model.py", ["sys.exit(0)"]),
        ("open('data.csv')", "fit model.py", ["line 1", "data.csv"]),
        (MODEL, "fit model.py --model nul", ["['model', 'null']"]),
        (MODEL, "fit model.py --tolerance 0", ["tolerance must be"]),
        (MODEL.replace("np.log", "log"), "fit model.py", ["line 6: NameError", "rate="]),
        (MODEL.replace('"rate"', '"r"'), "fit model.py", ["line 8", "takes ['rate']"]),
        (MODEL, "show model.py", ["not a file that Result.save wrote"]),
        (MODEL, "compare a b", ["No such file", "'a'"]),
        (MODEL, "compare a a", ["named twice"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_mistake_gets_one_line(run, source, line, parts):
    Path("model.py").write_text(source)
    refused = run(f"{line} --json")
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
    assert all(part in refused.stderr for part in parts), refused.stderr


def test_a_name_cannot_drive_the_terminal(run):
    source = MODEL.replace(
        '{"rate": stats.gamma(2)}', '{"rate": stats.gamma(2), NAME: stats.norm()}'
    )
    Path("model.py").write_text("NAME = '\\x1b[2J'\n" + source)
    assert "\\x1b[2J" in run("fit model.py").stdout


def test_an_improper_prior_can_be_declared_shared(run):
    source = (
        "import integrand as ig\nmodel = ig.Model(lambda x: -{} * x * x, dict(x=ig.real()), {})"
    )
    for name, precision in [("wide", 1), ("narrow", 4)]:
        Path("model.py").write_text(source.format(precision, "vectorized=True"))
        assert run(f"fit model.py --seed 0 --out {name}").returncode == 0
    assert run("compare wide narrow").returncode == 2
    narrow = json.loads(run("compare wide narrow --shared x --json").stdout)[1]
    assert abs(narrow["bayes_factor"] - 0.5) < 4.5 * narrow["bayes_factor_error"] < 0.05
