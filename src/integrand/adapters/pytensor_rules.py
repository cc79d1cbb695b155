"""How each PyTensor operation acts on a batch, which is the last axis of each array.

Operations go by the names of their classes, which PyTensor 2 and 3 keep in different modules. One
that has no rule is run point by point, which is slow and always right.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse, special

from integrand.adapters.extras import require
from integrand.errors import ModelError
from integrand.records import Array

Function: TypeAlias = Callable[..., Any]

# Above this order, a matrix's own arithmetic outweighs a call, and its structure is worth using.
SMALL_MATRIX = 40

# They only move the entries of their first input.
MOVERS = (
    "AdvancedSubtensor",
    "AdvancedSubtensor1",
    "Alloc",
    "DeepCopyOp",
    "DimShuffle",
    "ExtractDiag",
    "Repeat",
    "Reshape",
    "SpecifyShape",
    "Split",
    "Subtensor",
    "ViewOp",
)
ELEMENTWISE: dict[str, Function] = {
    "Cast": lambda x: x,
    "Clip": lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    "Identity": lambda x: x,
    "Log1mexp": lambda x: np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "PolyGamma": special.polygamma,
    "Second": lambda x, y: np.broadcast_arrays(x, y)[1],
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "TriGamma": partial(special.polygamma, 1),
}
REDUCERS = {
    "Add": np.add,
    "Mul": np.multiply,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "ScalarMaximum": np.maximum,
    "ScalarMinimum": np.minimum,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
}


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


def is_a(op: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(op).__mro__)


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


def batched(node: Any, operands: list[Operand]) -> Function:
    """A function of the inputs as batches. It returns the output, or a list of several."""
    core = getattr(node.op, "core_op", node.op)
    for names, rule in RULES:
        if is_a(core, *names) and (function := rule(node, operands)) is not None:
            return function
    return _point_by_point(node, operands)


def _point_by_point(node: Any, operands: list[Operand]) -> Function:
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


def _elementwise(node: Any, operands: list[Operand]) -> Function | None:
    scalar_op, dtype = getattr(node.op, "scalar_op", node.op), np.dtype(node.outputs[0].dtype)
    name = type(scalar_op).__name__
    function = ELEMENTWISE.get(name)
    if len(node.outputs) > 1:
        return None
    if name == "Pow" and not operands[1].varies and np.size(operands[1].value) == 1:
        exponent = np.asarray(operands[1].value).item()  # NumPy has fast paths for Python numbers.
        function = lambda x, _: x**exponent  # noqa: E731
    elif name in ("Add", "Mul") and len(operands) != 2:
        order = np.argsort([np.size(o.value) * (1 + 64 * o.varies) for o in operands]).tolist()
        function = lambda *xs: reduce(REDUCERS[name], [xs[k] for k in order])  # noqa: E731
    elif function is None and (spec := getattr(scalar_op, "nfunc_spec", None)):
        module, _, attribute = spec[0].rpartition(".")
        function = getattr(require(module or "numpy"), attribute)
    elif function is None:
        function = np.vectorize(scalar_op.impl, otypes=[dtype])
    # NumPy would compute with small integers in half precision, or let them overflow.
    narrow = [o.varies and np.asarray(o.value).dtype != dtype for o in operands]
    if dtype.kind != "b" and any(narrow[name == "Switch" :]):
        inner = function
        function = lambda *xs: inner(*[np.asarray(x, np.result_type(x, dtype)) for x in xs])  # noqa: E731
    if function(*[operand.lifted for operand in operands]).dtype == dtype:
        return function
    return lambda *xs: function(*xs).astype(dtype)


def _reduce(node: Any, operands: list[Operand]) -> Function | None:
    if (ufunc := REDUCERS.get(type(node.op.scalar_op).__name__)) is None:
        return None
    return partial(ufunc.reduce, axis=_axes(node), dtype=node.outputs[0].dtype)


def _axes(node: Any) -> tuple[int, ...]:
    axis, ndim = node.op.axis, node.inputs[0].ndim
    return tuple(range(ndim) if axis is None else (int(k) % ndim for k in np.atleast_1d(axis)))


def _along_axes(node: Any, operands: list[Operand]) -> Function | None:
    if is_a(node.op, "Blockwise"):
        return None
    axes = _axes(node)
    if is_a(node.op, "CumOp"):
        accumulate = np.cumsum if node.op.mode == "add" else np.cumprod
        return partial(accumulate, axis=axes[0]) if len(axes) == 1 else None
    if is_a(node.op, "SoftmaxGrad"):
        return lambda slope, x: x * (slope - (slope * x).sum(axes, keepdims=True))
    return partial(special.softmax if is_a(node.op, "Softmax") else special.log_softmax, axis=axes)


def _gather(sources: Any) -> Function:
    """The function that takes these entries of a flattened point."""
    index = np.asarray(sources).astype(int)
    flat, first = index.ravel(), index.flat[0] if index.size else 0
    is_run = np.array_equal(flat, np.arange(first, first + index.size))

    def gather(x: Array, *_: Any) -> Array:
        rows = x.reshape(-1, x.shape[-1])
        if is_run:
            return rows[first : first + index.size].reshape(*index.shape, x.shape[-1])
        return rows.take(index, axis=0)

    return gather


def _numbered(operand: Operand, start: int = 0) -> Array:
    return np.arange(start, start + np.size(operand.value), dtype=float).reshape(operand.shape)


def _move(node: Any, operands: list[Operand]) -> Function | None:
    """Learn where the entries go by moving their numbers."""
    if any(operand.varies for operand in operands[1:]):
        return None
    moved = at_one_point(_in_floats(node, 1))(
        _numbered(operands[0]), *[o.value for o in operands[1:]]
    )
    gathers = [_gather(sources) for sources in moved]
    return gathers[0] if len(gathers) == 1 else lambda x, *_: [gather(x) for gather in gathers]


def _in_floats(node: Any, count: int) -> Any:
    """The node with its first inputs as floats, which can hold any entry's number."""
    if all(x.type.dtype == "float64" for x in node.inputs[:count]):
        return node
    floats = [x.type.clone(dtype="float64")() for x in node.inputs[:count]]
    return node.op.make_node(*floats, *node.inputs[count:])


def _join(node: Any, operands: list[Operand]) -> Function | None:
    dtype, first = node.outputs[0].dtype, 0
    if is_a(node.op, "Blockwise"):
        return None
    if is_a(node.op, "MakeVector"):
        join = partial(np.stack, axis=0)
    else:
        first = int(not hasattr(node.op, "axis"))
        axis = int(operands[0].value if first else node.op.axis)
        join = partial(np.concatenate, axis=axis % node.outputs[0].ndim)

    def function(*arrays: Array) -> Array:
        count = max(x.shape[-1] for x in arrays)
        return join([widened(x, count) for x in arrays[first:]], dtype=dtype)

    return function


def _scatter(node: Any, operands: list[Operand]) -> Function | None:
    """Set or increase some entries of x, by y."""
    x, y, *indices = operands
    op, dtype, values = node.op, node.outputs[0].dtype, [index.value for index in indices]
    if any(index.varies for index in indices):
        return None
    if getattr(op, "core_op", op).set_instead_of_inc:
        (sources,) = at_one_point(_in_floats(node, 2))(
            _numbered(x), _numbered(y, np.size(x.value)), *values
        )
        gather = _gather(sources)

        def replaced(*pair: Array) -> Array:
            count = max(part.shape[-1] for part in pair[:2])
            rows = [widened(part, count).reshape(-1, count) for part in pair[:2]]
            return gather(np.concatenate(rows, dtype=dtype))

        return replaced
    if is_a(op, "Blockwise") or getattr(op, "ignore_duplicates", False):
        return None
    if hasattr(op, "idx_list"):
        values = require("pytensor.tensor.subtensor").indices_from_subtensor(values, op.idx_list)
    rows = np.asarray(_numbered(x)[tuple(values)]).astype(int)
    columns = np.broadcast_to(_numbered(y), rows.shape).astype(int)
    shape = np.size(x.value), np.size(y.value)
    spread = sparse.csr_array((np.ones(rows.size, dtype), (rows.ravel(), columns.ravel())), shape)
    return lambda a, b, *_: a + (spread @ b.reshape(-1, b.shape[-1])).reshape(*x.shape, b.shape[-1])


def _check(node: Any, operands: list[Operand]) -> Function:
    """A failed check leaves that point undefined, where PyTensor would raise."""
    if np.dtype(node.outputs[0].dtype).kind != "f":
        return lambda x, *conditions: widened(x, max(c.shape[-1] for c in (x, *conditions)))
    return lambda x, *conditions: np.where(reduce(np.logical_and, conditions), x, np.nan)


def _with_batch_first(function: Function) -> Function:
    def moved(*arrays: Array) -> Any:
        found = function(*[np.moveaxis(x, -1, 0) for x in arrays])
        return (
            [np.moveaxis(x, 0, -1) for x in found]
            if isinstance(found, tuple)
            else np.moveaxis(found, 0, -1)
        )

    return moved


def _dot(node: Any, operands: list[Operand]) -> Function | None:
    left, right = operands
    if not is_a(node.op, "Blockwise") and not left.varies:
        shape = (*left.shape[:-1], *right.shape[1:])
        return lambda _, b: (left.value @ b.reshape(len(b), -1)).reshape(*shape, b.shape[-1])
    if min(len(left.shape), len(right.shape)) < 2 or any(
        sparse.issparse(o.value) for o in operands
    ):
        return None
    if not right.varies and len(right.shape) == len(left.shape) == 2:
        transposed = np.ascontiguousarray(right.value.T)
        return lambda a, _: transposed @ a
    return _with_batch_first(np.matmul)


def _linear_algebra(node: Any, operands: list[Operand]) -> Function | None:
    op, slow = getattr(node.op, "core_op", node.op), _point_by_point(node, operands)
    if operands[0].shape[-1] > SMALL_MATRIX or getattr(op, "unit_diagonal", False):
        return None

    def cholesky(a: Array) -> Array:
        return np.linalg.cholesky(a, upper=not op.lower)

    def solve(a: Array, b: Array) -> Array:
        b = b[..., None] if op.b_ndim == 1 else b
        if is_a(op, "SolveTriangular"):
            x = _substitute(a, b, op.lower)
        elif is_a(op, "CholeskySolve"):
            lower = a if op.lower else a.mT
            x = _substitute(lower.mT, _substitute(lower, b, True), False)
        else:
            x = np.linalg.solve(a, b)
        return x[..., 0] if op.b_ndim == 1 else x

    if is_a(op, "Solve") and op.assume_a not in ("gen", "general"):
        return None
    by_name = {"Det": np.linalg.det, "SLogDet": np.linalg.slogdet, "MatrixInverse": np.linalg.inv}
    chosen: Any = by_name.get(type(op).__name__, cholesky if is_a(op, "Cholesky") else solve)
    fast = _with_batch_first(chosen)

    def function(*arrays: Array) -> Any:
        try:
            return fast(*arrays)
        except np.linalg.LinAlgError:  # One singular matrix fails the whole batch.
            return slow(*arrays)

    return function


def _substitute(a: Array, b: Array, lower: bool) -> Array:
    """Solve triangular systems. SciPy's solver would loop over the batch in Python."""
    size = a.shape[-1]
    x = np.zeros(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:])
    for row in range(size) if lower else reversed(range(size)):
        known = slice(row) if lower else slice(row + 1, size)
        rest = np.einsum("...k,...kj->...j", a[..., row, known], x[..., known, :])
        x[..., row, :] = (b[..., row, :] - rest) / a[..., row, row, None]
    return x


LINEAR_ALGEBRA = (
    "Cholesky",
    "CholeskySolve",
    "Det",
    "MatrixInverse",
    "SLogDet",
    "Solve",
    "SolveTriangular",
)
RULES: list[tuple[tuple[str, ...], Callable[[Any, list[Operand]], Function | None]]] = [
    (("Elemwise", "ScalarOp"), _elementwise),
    (("CAReduce",), _reduce),
    (MOVERS, _move),
    (("ScalarFromTensor", "TensorFromScalar"), lambda node, operands: lambda x: x),
    (("Join", "MakeVector"), _join),
    (("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"), _scatter),
    (("CheckAndRaise",), _check),
    (("Dot", "StructuredDot"), _dot),
    (("CumOp", "Softmax", "LogSoftmax", "SoftmaxGrad"), _along_axes),
    (LINEAR_ALGEBRA, _linear_algebra),
]
