"""The command's arguments, and its exit statuses."""

from __future__ import annotations

import argparse
from enum import IntEnum

from integrand import __version__


class Status(IntEnum):
    """Python itself ends with 1 on a crash, and argparse with 2 on a bad argument."""

    DONE = 0
    MISTAKE = 2
    UNRELIABLE = 3
    MISPLACED = 4
    INTERRUPTED = 130


STATUSES = (
    "exit status: 0 done, 2 a mistake in the arguments, a file or the model, 3 a result with no "
    "known error, 4 a finished fit that is not at --out, 130 interrupted"
)
# Options that go to `fit` under the same name, if they are given.
FIT_OPTIONS = {
    "workers": (int, "how many processes share the calls, or -1 for all cores"),
    "tolerance": (float, "the standard error wanted of the log evidence"),
    "min_ess": (float, "the effective sample size wanted"),
    "n_starts": (int, "how many points of the prior the search starts from"),
    "max_calls": (int, "the most points at which to evaluate the likelihood"),
    "max_seconds": (float, "a limit on the time by the clock"),
}


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="integrand", description="Bayesian evidences with checked errors.", epilog=STATUSES
    )
    whole.add_argument("--version", action="version", version=f"integrand {__version__}")
    commands = whole.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        # An abbreviation in a batch script would break when a like option is added.
        one = commands.add_parser(
            name, help=summary, description=summary, epilog=STATUSES, allow_abbrev=False
        )
        one.add_argument("--json", action="store_true", help="print JSON")
        one.add_argument("--traceback", action="store_true", help="show where an error arose")
        return one

    fit = command("fit", "run a Python file, and fit the model that it defines")
    fit.add_argument("file", metavar="MODEL.py")
    fit.add_argument("--model", metavar="NAME", help="the variable that holds the model")
    fit.add_argument("--out", metavar="FILE", help="save the result here")
    fit.add_argument("--force", action="store_true", help="replace the file at --out")
    fit.add_argument("--checkpoint", metavar="FILE", help="keep each call here, and resume from it")
    fit.add_argument("--seed", type=seed, metavar="N", help="repeat a run")
    for name, (kind, meaning) in FIT_OPTIONS.items():
        fit.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=meaning)

    show = command("show", "print a saved result")
    show.add_argument("file", metavar="RESULT")
    show.add_argument("--report", action="store_true", help="print its methods paragraph")

    compare = command("compare", "print the Bayes factors of saved results")
    compare.add_argument("files", metavar="RESULT", nargs="+")
    compare.add_argument(
        "--shared",
        action="append",
        default=[],
        metavar="NAME",
        help="a parameter whose improper prior is the same in all models; may be repeated",
    )
    return whole


def seed(text: str) -> int:
    if (value := int(text)) < 0:
        raise argparse.ArgumentTypeError(f"must not be negative, and is {text}")
    return value
