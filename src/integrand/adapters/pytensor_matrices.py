"""Products, factors and solves of PyTensor's, on a batch."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from integrand.adapters.pytensor_nodes import (
    Function,
    Operand,
    batch_first,
    batch_last,
    is_a,
    point_by_point,
)
from integrand.records import Array

# Above this order, a matrix's own arithmetic outweighs a call, and its structure is worth using.
SMALL_MATRIX = 40


def _with_batch_first(function: Function) -> Function:
    def moved(*arrays: Array) -> Any:
        found = function(*map(batch_first, arrays))
        return [*map(batch_last, found)] if isinstance(found, tuple) else batch_last(found)

    return moved


def dot(node: Any, operands: list[Operand]) -> Function | None:
    left, right = operands
    if not is_a(node.op, "Blockwise") and not left.varies:
        shape = (*left.shape[:-1], *right.shape[1:])
        # BLAS multiplies one point several times faster if the matrix's long axis is contiguous.
        is_tall = len(left.shape) == 2 and left.shape[0] > left.shape[1]
        matrix = left.value
        if not sparse.issparse(matrix):
            matrix = np.asarray(matrix, order="F" if is_tall else "C")
        return lambda _, b: (matrix @ b.reshape(len(b), -1)).reshape(*shape, b.shape[-1])
    if min(len(left.shape), len(right.shape)) < 2 or any(
        sparse.issparse(o.value) for o in operands
    ):
        return None
    if not right.varies and len(right.shape) == len(left.shape) == 2:
        transposed = np.ascontiguousarray(right.value.T)
        return lambda a, _: transposed @ a
    return _with_batch_first(np.matmul)


def linear_algebra(node: Any, operands: list[Operand]) -> Function | None:
    op, slow = getattr(node.op, "core_op", node.op), point_by_point(node, operands)
    if operands[0].shape[-1] > SMALL_MATRIX or getattr(op, "unit_diagonal", False):
        return None

    def cholesky(a: Array) -> Array:
        return np.linalg.cholesky(a, upper=not op.lower)

    def solve(a: Array, b: Array) -> Array:
        return np.linalg.solve(a, b[..., None])[..., 0] if op.b_ndim == 1 else np.linalg.solve(a, b)

    def substitute(a: Array, b: Array) -> Array:
        b = b[..., None, :] if op.b_ndim == 1 else b
        if is_a(op, "SolveTriangular"):
            x = _substitute(a, b, op.lower)
        else:
            lower = a if op.lower else a.swapaxes(-2, -3)
            x = _substitute(lower.swapaxes(-2, -3), _substitute(lower, b, True), False)
        return x[..., 0, :] if op.b_ndim == 1 else x

    if is_a(op, "SolveTriangular", "CholeskySolve"):
        return substitute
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
    """Solve triangular systems (..., row, column, batch). SciPy would loop over them in Python."""
    size, shape = a.shape[-2], np.broadcast_shapes(a[..., :1, :].shape, b.shape)
    # Each row is kept in one piece, so that NumPy's loops are long.
    x = np.empty((size, *shape[:-3], *shape[-2:]))
    for row in range(size) if lower else reversed(range(size)):
        known, rest = slice(row) if lower else slice(row + 1, size), b[..., row, :, :]
        if len(x[known]):
            rest = rest - np.einsum("...kn,k...jn->...jn", a[..., row, known, :], x[known])
        np.multiply(rest, 1 / a[..., row, row, None, :], out=x[row])
    return np.moveaxis(x, 0, -3)
