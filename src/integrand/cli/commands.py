"""What each command does."""

from __future__ import annotations

import math
import os
import sys
from argparse import Namespace

from integrand.api import showing
from integrand.api.compare import compare
from integrand.api.fit import fit
from integrand.api.result import Result
from integrand.api.saving import load
from integrand.api.saving.packing import packed
from integrand.cli.arguments import FIT_OPTIONS, Status
from integrand.cli.destination import Destination, MisplacedError
from integrand.cli.model_file import model_in
from integrand.cli.streams import complain, diverted, emit
from integrand.errors import OptionError, UnreliableError
from integrand.views import report, text


def run(options: Namespace) -> Status:
    return {"fit": _fit, "show": _show, "compare": _compare}[options.command](options)


def _fit(options: Namespace) -> Status:
    inputs = {"model's file": options.file, "checkpoint": options.checkpoint}
    out = None if options.out is None else Destination(options.out, options.force, inputs)
    given = {name: value for name in FIT_OPTIONS if (value := vars(options)[name]) is not None}
    # Absolute, since the model's file may change the working directory.
    checkpoint = options.checkpoint and os.path.abspath(options.checkpoint)
    is_misplaced = False
    with diverted():
        model = model_in(options.file, options.model)
        try:
            result = fit(model, rng=options.seed, checkpoint=checkpoint, **given)
        except UnreliableError as failure:
            if failure.result is None:
                raise
            complain(failure)
            result = failure.result
        try:
            if out is not None:
                out.write(packed(result))
        except MisplacedError as failure:
            complain(failure)
            is_misplaced = True
        shown = _rendered(result, options.json)
    emit(shown, sys.stdout)
    return Status.MISPLACED if is_misplaced else _verdict(result)


def _show(options: Namespace) -> Status:
    result = load(options.file)
    is_prose = options.report and not options.json
    emit(result.report() if is_prose else _rendered(result, options.json), sys.stdout)
    return _verdict(result)


def _compare(options: Namespace) -> Status:
    if len(set(options.files)) < len(options.files):
        raise OptionError("A file is named twice, which would change the probabilities.")
    table = compare({file: load(file) for file in options.files}, shared=options.shared)
    rows = table.rename_axis("model").reset_index().to_dict("records")
    emit(report.as_json(rows) if options.json else text.table_text(table), sys.stdout)
    return Status.DONE


def _rendered(result: Result, as_json: bool) -> str:
    if not as_json:
        return repr(result)
    summary = result.summary().to_dict("index") if result.model.parameters else {}
    return report.as_json(showing.facts_of(result) | {"summary": summary})


def _verdict(result: Result) -> Status:
    return Status.DONE if math.isfinite(result.log_integral.error) else Status.UNRELIABLE
