"""One node of a PyTensor graph, run by PyTensor's own code. A batch is an array's last axis."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from integrand.adapters.extras import require
from integrand.errors import ModelError
from integrand.records import Array

Function: TypeAlias = Callable[..., Any]

LINEAR_ALGEBRA = (
    "Cholesky",
    "CholeskySolve",
    "Det",
    "MatrixInverse",
    "SLogDet",
    "Solve",
    "SolveTriangular",
)


class Operand(NamedTuple):
    """An input's value at one point, and whether it differs between points."""

    value: Any
    varies: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.value)

    @property
    def lifted(self) -> Any:
        """As a batch of one."""
        is_array = isinstance(self.value, (np.ndarray, np.generic, int, float))
        return np.asarray(self.value)[..., None] if is_array else self.value


@contextmanager
def quickly() -> Iterator[None]:
    """Work on graphs with no C compiler, no warnings, and no stack trace kept for each variable."""
    flags = require("pytensor").config.change_flags(cxx="", traceback__limit=0)
    with flags, np.errstate(all="ignore"):
        yield


def is_a(op: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(op).__mro__)


def batch_first(x: Array) -> Array:
    return x.transpose(-1, *range(x.ndim - 1))  # `np.moveaxis` takes ten times as long.


def batch_last(x: Array) -> Array:
    return x.transpose(*range(1, x.ndim), 0)


def widened(x: Array, count: int) -> Array:
    return x if x.shape[-1] == count else np.broadcast_to(x, (*x.shape[:-1], count))


def output_varies(node: Any, operands: list[Operand]) -> bool:
    if is_a(node.op, "Shape", "Shape_i"):
        return False
    if is_a(getattr(node.op, "scalar_op", None), "Second"):
        return operands[1].varies
    return any(operand.varies for operand in operands)


def at_one_point(node: Any) -> Function:
    """PyTensor's own Python code for a node. It returns a list of the outputs."""
    sides = ([x.type() for x in side] for side in (node.inputs, node.outputs))
    node = require("pytensor.graph.basic").Apply(node.op, *sides)
    storage: dict[Any, list[Any]] = {variable: [None] for variable in node.inputs + node.outputs}
    done = {variable: [variable in node.inputs] for variable in storage}
    thunk = node.op.make_thunk(node, storage, done, [], impl="py")

    def run(*values: Any) -> list[Any]:
        for variable, value in zip(node.inputs + node.outputs, [*values, *done], strict=False):
            storage[variable][0] = value if variable in node.inputs else None
        thunk()
        return [storage[output][0] for output in node.outputs]

    return run


def point_by_point(node: Any, operands: list[Operand]) -> Function:
    run, shapes = at_one_point(node), list[tuple[int, ...]]()

    def at(arrays: tuple[Array, ...], row: int) -> list[Any]:
        pairs = list(zip(arrays, operands, strict=True))
        try:
            found = run(*[x[..., row].copy() if o.varies else o.value for x, o in pairs])
        except (np.linalg.LinAlgError, ValueError):
            if not is_a(getattr(node.op, "core_op", node.op), *LINEAR_ALGEBRA):
                raise
            eye = np.eye(operands[0].shape[-1]) + np.zeros(operands[0].shape)
            found = [np.nan * x for x in run(eye, *[np.ones(o.shape) for o in operands[1:]])]
        shapes[:] = shapes or map(np.shape, found)
        if shapes != list(map(np.shape, found)):
            raise ModelError(f"The shape of {node.op} depends on a parameter. Use pm.math.switch.")
        return found

    def function(*arrays: Array) -> Any:
        count = max(x.shape[-1] for x, o in zip(arrays, operands, strict=True) if o.varies)
        rows = [at(arrays, row) for row in range(count)]
        outputs = [np.stack(column, axis=-1) for column in zip(*rows, strict=True)]
        return outputs if len(outputs) > 1 else outputs[0]

    return function
