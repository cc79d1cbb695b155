"""How each PyTensor operation acts on a batch, which is the last axis of each array.

Operations go by the names of their classes, which PyTensor 2 and 3 keep in different modules. One
that has no rule is run point by point, which is slow and always right.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse, special

from integrand.adapters.extras import require
from integrand.adapters.pytensor_matrices import dot, linear_algebra
from integrand.adapters.pytensor_nodes import (
    LINEAR_ALGEBRA,
    Function,
    Operand,
    at_one_point,
    is_a,
    point_by_point,
    widened,
)
from integrand.records import Array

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


def batched(node: Any, operands: list[Operand]) -> Function:
    """A function of the inputs as batches. It returns the output, or a list of several."""
    core = getattr(node.op, "core_op", node.op)
    for names, rule in RULES:
        if is_a(core, *names) and (function := rule(node, operands)) is not None:
            return function
    return point_by_point(node, operands)


def _elementwise(node: Any, operands: list[Operand]) -> Function | None:
    scalar_op, dtype = getattr(node.op, "scalar_op", node.op), np.dtype(node.outputs[0].dtype)
    name = type(scalar_op).__name__
    function = ELEMENTWISE.get(name)
    if len(node.outputs) > 1:
        return None
    if name == "Pow" and not operands[1].varies and np.size(operands[1].value) == 1:
        exponent = np.asarray(operands[1].value).item()  # NumPy has fast paths for Python numbers.
        function = lambda x, _: x**exponent  # noqa: E731
    elif name == "Switch":
        function = _switch(operands)
    elif name in ("Add", "Mul") and len(operands) != 2:
        function = _folded(REDUCERS[name], operands, dtype)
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


def _switch(operands: list[Operand]) -> Function:
    """Most switches are checks that every point passes, and then nothing need be copied."""
    condition, *branches = operands
    if not condition.varies:
        fixed = np.asarray(condition.lifted, bool)
        return lambda _, yes, no: np.where(fixed, yes, no)
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    dtype = np.result_type(*(branch.lifted for branch in branches))
    is_whole = [b.varies and (b.shape, b.lifted.dtype) == (shape, dtype) for b in branches]

    def function(condition: Array, yes: Array, no: Array) -> Array:
        count = np.count_nonzero(condition)
        if count == condition.size and is_whole[0]:
            return yes
        return no if count == 0 and is_whole[1] else np.where(condition, yes, no)

    return function


def _folded(ufunc: Any, operands: list[Operand], dtype: Any) -> Function:
    """A sum or product of several terms: the constants once, and then the smallest first."""
    constants = [np.asarray(o.lifted, dtype) for o in operands if not o.varies]
    sizes = {k: np.size(o.value) for k, o in enumerate(operands) if o.varies}
    order, constant = sorted(sizes, key=lambda k: sizes[k]), []
    if constants:
        constant = [reduce(ufunc, constants)]
        order.insert(sum(size <= constant[0].size for size in sizes.values()), len(operands))

    def function(*arrays: Array) -> Array:
        terms = (*arrays, *constant)
        result = terms[order[0]]
        for k in order[1:]:
            result = ufunc(result, terms[k])
        return result

    return function


def _reduce(node: Any, operands: list[Operand]) -> Function | None:
    if (ufunc := REDUCERS.get(type(node.op.scalar_op).__name__)) is None:
        return None
    axes, shape = _axes(node), operands[0].shape
    is_leading = sorted(axes) == [*range(len(axes))] and np.size(operands[0].value) > 0
    if ufunc is np.add and node.inputs[0].dtype == "float64" and is_leading:
        # NumPy's own sum would start a new loop for each row of a small batch.
        ones, rest = np.ones(math.prod(shape[: len(axes)])), shape[len(axes) :]
        return lambda x: ones.dot(x.reshape(len(ones), -1)).reshape(*rest, -1)
    return partial(ufunc.reduce, axis=axes, dtype=np.dtype(node.outputs[0].dtype))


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
    if len(moved) == 1 and np.array_equal(np.ravel(moved[0]), _numbered(operands[0]).ravel()):
        shape = np.shape(moved[0])
        return lambda x, *_: x.reshape(*shape, x.shape[-1])
    gathers = [_gather(sources) for sources in moved]
    return gathers[0] if len(gathers) == 1 else lambda x, *_: [gather(x) for gather in gathers]


def _diagonal_matrix(node: Any, operands: list[Operand]) -> Function:
    """The input's entries, and zeros."""
    gather = _gather(at_one_point(_in_floats(node, 1))(_numbered(operands[0], 1))[0])
    return lambda x: gather(np.vstack([np.zeros(x.shape[-1], x.dtype), x.reshape(-1, x.shape[-1])]))


def _in_floats(node: Any, count: int) -> Any:
    """The node with its first inputs as floats, which can hold any entry's number."""
    if all(x.type.dtype == "float64" for x in node.inputs[:count]):
        return node
    floats = [x.type.clone(dtype="float64")() for x in node.inputs[:count]]
    return node.op.make_node(*floats, *node.inputs[count:])


def _join(node: Any, operands: list[Operand]) -> Function | None:
    if is_a(node.op, "Blockwise"):
        return None
    dtype, first = np.dtype(node.outputs[0].dtype), int(not hasattr(node.op, "axis"))
    axis = int(operands[0].value if first else node.op.axis) % node.outputs[0].ndim

    def function(*arrays: Array) -> Array:
        count = max(x.shape[-1] for x in arrays)
        return np.concatenate([widened(x, count) for x in arrays[first:]], axis, dtype=dtype)

    return function


def _make_vector(node: Any, operands: list[Operand]) -> Function:
    dtype = np.dtype(node.outputs[0].dtype)

    def function(*arrays: Array) -> Array:
        vector = np.empty((len(arrays), max(map(len, arrays))), dtype)
        for row, x in enumerate(arrays):
            vector[row] = x
        return vector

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
    if len(np.unique(rows)) == rows.size:

        def increased(a: Array, b: Array, *_: Any) -> Array:
            result = np.empty((*x.shape, max(a.shape[-1], b.shape[-1])), dtype)
            result[...] = a
            result.reshape(shape[0], -1)[rows] += b.reshape(shape[1], -1)[columns]
            return result

        return increased
    spread = sparse.csr_array((np.ones(rows.size, dtype), (rows.ravel(), columns.ravel())), shape)
    return lambda a, b, *_: a + (spread @ b.reshape(-1, b.shape[-1])).reshape(*x.shape, b.shape[-1])


def _check(node: Any, operands: list[Operand]) -> Function:
    """A failed check leaves that point undefined, where PyTensor would raise."""
    if np.dtype(node.outputs[0].dtype).kind != "f":
        return lambda x, *conditions: widened(x, max(c.shape[-1] for c in (x, *conditions)))
    return lambda x, *conditions: np.where(reduce(np.logical_and, conditions), x, np.nan)


RULES: list[tuple[tuple[str, ...], Callable[[Any, list[Operand]], Function | None]]] = [
    (("Elemwise", "ScalarOp"), _elementwise),
    (("CAReduce",), _reduce),
    (MOVERS, _move),
    (("ScalarFromTensor", "TensorFromScalar"), lambda node, operands: lambda x: x),
    (("AllocDiag",), _diagonal_matrix),
    (("Join",), _join),
    (("MakeVector",), _make_vector),
    (("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"), _scatter),
    (("CheckAndRaise",), _check),
    (("Dot", "StructuredDot"), dot),
    (("CumOp", "Softmax", "LogSoftmax", "SoftmaxGrad"), _along_axes),
    (LINEAR_ALGEBRA, linear_algebra),
]
