"""Whether PyMC's density of a variable integrates to one, and the constant that it lacks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from integrand.adapters.extras import require
from integrand.adapters.pymc_sites import (
    ENTRYWISE,
    Constant,
    arguments_of,
    is_family,
    is_random,
    steps_of,
)
from integrand.adapters.pytensor_nodes import is_a
from integrand.adapters.source import Flaw

IMPROPER = ("Flat", "HalfFlat", "ICAR")
# They have atoms.
DOUBTFUL = ("Censored", "_Hurdle")


def flaw_of(rv: Any, declared: Any) -> Flaw:
    flaw, added = _own_flaw(rv), steps_of(rv, declared)[1]
    if flaw is None and added and not _is_sorted_sample(rv, added):
        return "constrained"
    return "constrained" if flaw == "doubtful" and added else flaw


def lost_constant(rv: Any, declared: Any, shape: tuple[int, ...], constant: Constant) -> float:
    """What must be added to each of PyMC's log densities of a variable, to normalise it."""
    lost = 0.0
    if declared is not None and _is_sorted_sample(rv, steps_of(rv, declared)[1]):
        lost += math.lgamma(shape[-1] + 1) / shape[-1]
    if is_family(rv, "_LKJCholeskyCov", "_LKJCorr", "LKJCorr"):
        n, eta = (constant(x) for x in rv.owner.op.dist_params(rv.owner)[:2])
        if n is not None and eta is not None:  # PyMC 5, whose constant is wrong, needs them fixed.
            multivariate = require("pymc.distributions.multivariate")
            theirs = constant(multivariate._lkj_normalizing_constant(float(eta), int(n)))
            lost += -_log_lkj_volume(int(n), float(eta)) - float(theirs)  # type: ignore[arg-type]
    if is_family(rv, "CAR"):
        lost += _lost_by_car(rv.owner.op.dist_params(rv.owner)[1], constant)
    return lost


def _own_flaw(rv: Any) -> Flaw:
    if is_family(rv, *IMPROPER):
        return "improper"
    op = rv.owner.op
    flaws = {_own_flaw(part) for part in rv.owner.inputs if is_random(part)}
    if (base := getattr(op, "base_rv_op", None)) is not None:
        op = base
    is_shipped = type(op).__module__.startswith(("pymc.distributions.", "pytensor.tensor.random."))
    if (
        not is_shipped
        or is_a(op, "CustomDistRV", "CustomSymbolicDistRV")
        or is_family(rv, *DOUBTFUL)
    ):
        flaws.add("doubtful")
    if is_family(rv, "LKJCorr") and rv.ndim > 1:  # In PyMC 6.3, its Jacobian is incomplete.
        flaws.add("constrained")
    if is_family(rv, "_LKJCholeskyCov") and _is_varying(op.dist_params(rv.owner)[1]):
        flaws.add("doubtful")  # Only a constant can be restored.
    if is_family(rv, "_LKJCholeskyCov"):  # A scale's prior may have mass below zero.
        steps = steps_of(rv.owner.inputs[-1], None)[0]
        flaws.add(None if steps and is_a(steps[0], *ENTRYWISE[:2]) else "constrained")
    return next((flaw for flaw in ("improper", "constrained", "doubtful") if flaw in flaws), None)


def _is_varying(tensor: Any) -> bool:
    inputs = require("pytensor.graph.traversal").graph_inputs([tensor])
    return not all(is_a(x, "Constant") for x in inputs)


def _is_sorted_sample(rv: Any, added: list[Any]) -> bool:
    """Whether a variable is the order statistics of identical, independent entries."""
    if len(added) != 1 or not is_a(added[0], "Ordered") or added[0].positive:
        return False
    op = rv.owner.op
    if op.ndim_supp != 0 or any(map(is_random, rv.owner.inputs)):
        return False
    return all(x.ndim == 0 or x.type.broadcastable[-1] for x in arguments_of(rv))


def _lost_by_car(adjacency: Any, constant: Constant) -> float:
    """Measured where the entries are independent, with their counts of neighbours as precisions."""
    pm, (size, _) = require("pymc"), constant(adjacency.shape)  # type: ignore[misc]
    zeros = np.zeros(int(size))
    neighbours = constant(adjacency @ (zeros[:, None] + 1))
    theirs = constant(pm.logp(pm.CAR.dist(zeros, adjacency, 0.0, 1.0), zeros).sum())
    return float(np.log(neighbours / (2 * np.pi)).sum() / 2 - theirs)  # type: ignore[operator]


def _log_lkj_volume(n: int, eta: float) -> float:
    """The log integral of det(R)^(eta - 1) (Lewandowski, Kurowicka and Joe 2009, equation 16)."""
    k = np.arange(1, n)
    shape = eta + (k - 1) / 2
    return float(k @ ((2 * eta - 2 + k) * np.log(2) + special.betaln(shape, shape)))
