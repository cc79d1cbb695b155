"""A small model whose calls leave a trace in a file, in whichever process they are made."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy import stats

import integrand as ig

DATA = np.array([0.3, 1.9, -0.4, 1.1, 0.8, 2.2])


def line(log=None, *, data=DATA, sleep=0.0, prior_sd=3.0, before=None):
    """A regression of `data` on its index. Each call appends a byte to `log`."""
    x = np.arange(len(data)) / len(data)

    def log_likelihood(a, b):
        if before is not None:
            before(a, b)
        if sleep:
            time.sleep(sleep)
        if log is not None:
            with open(log, "ab") as file:
                file.write(b".")
        return -0.5 * np.sum((data - a - b * x) ** 2 + np.log(2 * np.pi))

    return ig.Model(log_likelihood, {"a": stats.norm(0, prior_sd), "b": stats.norm(0, prior_sd)})


def log_evidence_of_line():
    x = np.arange(len(DATA)) / len(DATA)
    return stats.multivariate_normal(cov=9 + 9 * np.outer(x, x) + np.eye(len(x))).logpdf(DATA)


def calls_in(log):
    return os.path.getsize(log) if os.path.exists(log) else 0


def figures(result):
    """Enough to show any difference between two runs."""
    evidence = result.log_evidence
    return [evidence.value, evidence.error, result.expect("a").value, result.ess, result.calls]


def start(script, *arguments, launcher=(), environment=None):
    """Start a script in a process of its own, with this module's names."""
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    return subprocess.Popen(
        [*launcher, sys.executable, "-c", f"from slow_models import *\n{script}", *arguments],
        env=os.environ | {"PYTHONPATH": path} | (environment or {}),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def output_of(process):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return output


def wait_until(condition):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.001)
