"""Which latents each entry of each array in a JAX program depends on.

Index sets are pushed forward through the program (Griewank and Walther 2008, Evaluating
Derivatives, chapter 7). An operation that has no rule here joins all of its inputs, so the answer
may be too dense but is never too sparse.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from scipy import sparse

from integrand.adapters.jaxprs import CALLS, ancestry, apply, callee, is_literal
from integrand.latent.layout import MOST_ENTRIES, TooDense
from integrand.records import Array

ELEMENTWISE = frozenset(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil
    clamp convert_element_type copy copy_p cos cosh digamma div eq erf erf_inv erfc exp exp2 expm1
    floor ge gt igamma igammac integer_pow is_finite le lgamma log log1p logistic lt max min mul ne
    neg nextafter not one_minus_square or polygamma pow regularized_incomplete_beta rem round rsqrt
    select_n sign sin sinh sqrt square stop_gradient sub tan tanh xor zeta""".split()  # noqa: SIM905
)
# Operations that move entries about, and which of their inputs hold the entries.
MOVES = {
    **dict.fromkeys(["broadcast_in_dim", "reshape", "squeeze", "slice", "rev", "tile"], slice(1)),
    **dict.fromkeys(["transpose", "split", "unstack", "gather", "dynamic_slice"], slice(1)),
    **dict.fromkeys(["concatenate", "stack", "pad"], slice(None)),
    "dynamic_update_slice": slice(2),
    "scatter": slice(0, 3, 2),
    "select_n": slice(1, None),
}
REDUCTIONS = frozenset(f"reduce_{kind}" for kind in ("sum", "prod", "max", "min", "and", "or"))
RUNNING = frozenset({"cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"})

Sets = Any  # a boolean CSR array, with a row for each entry and a column for each latent


def dependence(
    jaxpr: Any, sources: Mapping[Any, Sets], data: Mapping[Any, Any], outputs: Sequence[Any]
) -> list[Sets | None]:
    """The sets of each output, or None for one that no latent reaches."""
    sets, values = dict(sources), dict(data)

    def read(table: Mapping[Any, Any], atom: Any) -> Any:
        if is_literal(atom):
            return atom.val if table is values else None
        return table.get(atom)

    for equation in ancestry(jaxpr, outputs):
        inputs = [read(sets, atom) for atom in equation.invars]
        if any(each is not None for each in inputs):
            known = [read(values, atom) for atom in equation.invars]
            sets.update(zip(equation.outvars, _through(equation, inputs, known), strict=True))
    return [read(sets, atom) for atom in outputs]


def _through(equation: Any, inputs: list[Sets | None], known: list[Any]) -> list[Sets | None]:
    name, options = equation.primitive.name, equation.params
    shapes, shape = [atom.aval.shape for atom in equation.invars], equation.outvars[0].aval.shape
    if name in MOVES:
        moved = range(len(inputs))[MOVES[name]]
        if all(value is not None for k, value in enumerate(known) if k not in moved):
            return _moved(equation, inputs, known, moved)
    if name in ELEMENTWISE:
        return [_elementwise(name, inputs, known, shapes, shape)]
    if name in CALLS or name == "custom_jvp_call":
        inner = callee(equation)[0]
        sources = {v: s for v, s in zip(inner.invars, inputs, strict=True) if s is not None}
        return dependence(
            inner, sources, dict(zip(inner.invars, known, strict=True)), inner.outvars
        )
    if name in REDUCTIONS:
        return [_reduced(inputs[0], shapes[0], options["axes"])]
    if name in RUNNING:
        return [_mixed(inputs[0], shape, options["axis"])]
    if name == "triangular_solve" and inputs[0] is None:
        return [_mixed(inputs[1], shape, len(shape) - (2 if options["left_side"] else 1))]
    if name == "dot_general":
        return [_contracted(options["dimension_numbers"], inputs, known, shapes)]
    if name == "scatter-add" and known[1] is not None:
        return [_scattered(equation, inputs, known[1], shapes)]
    everything = _union([_reduced(s, s.shape[:1], (0,)) for s in inputs if s is not None])
    return [_rows(everything, np.zeros(math.prod(v.aval.shape), int)) for v in equation.outvars]


def _union(parts: Sequence[Sets]) -> Sets:
    return sum(parts[1:], parts[0])


def _numbered(shape: Sequence[int]) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def _rows(sets: Sets, rows: Array) -> Sets:
    if np.diff(sets.indptr)[rows.ravel()].sum(dtype=np.int64) > MOST_ENTRIES:
        raise TooDense
    return sets[rows.ravel()]


def _linked(sets: Sets, targets: Array, origins: Array, count: int) -> Sets:
    """`count` sets, in which each target takes in the set of its origin."""
    targets, origins = (a.ravel() for a in np.broadcast_arrays(targets, origins))
    sizes = np.bincount(targets, np.diff(sets.indptr)[origins], count)
    if np.minimum(sizes, sets.shape[1]).sum() > MOST_ENTRIES:
        raise TooDense
    links = (np.ones(len(targets), bool), (targets, origins))
    return sparse.csr_array(links, shape=(count, sets.shape[0])) @ sets


def _kept_axes(shape: Sequence[int], axes: Sequence[int]) -> Array:
    return _numbered([1 if axis in axes else length for axis, length in enumerate(shape)])


def _reduced(sets: Sets, shape: Sequence[int], axes: Sequence[int]) -> Sets:
    targets = _kept_axes(shape, axes)
    return _linked(sets, targets, _numbered(shape), targets.size)


def _mixed(sets: Sets, shape: Sequence[int], axis: int) -> Sets:
    return _rows(_reduced(sets, shape, [axis]), np.broadcast_to(_kept_axes(shape, [axis]), shape))


def _elementwise(
    name: str, inputs: list[Sets | None], known: list[Any], shapes: list[Any], shape: Any
) -> Sets:
    sets = _union(
        [
            each if own == shape else _rows(each, np.broadcast_to(_numbered(own), shape))
            for each, own in zip(inputs, shapes, strict=True)
            if each is not None
        ]
    )
    for factor in known if name == "mul" else ():
        if factor is not None and not np.all(factor):
            kept = np.flatnonzero(np.broadcast_to(factor, shape))
            sets = _linked(sets, kept, kept, sets.shape[0])
    return sets


def _moved(equation: Any, inputs: list[Sets | None], known: list[Any], moved: range) -> list[Sets]:
    """Run the operation on the entries' numbers, to see where each one goes."""
    width = next(each.shape[1] for each in inputs if each is not None)
    stack, arguments = [sparse.csr_array((1, width), dtype=bool)], list(known)
    for k in moved:
        shape = equation.invars[k].aval.shape
        arguments[k] = np.zeros(shape)
        if inputs[k] is not None:
            arguments[k] += _numbered(shape) + sum(part.shape[0] for part in stack)
            stack.append(inputs[k])
    every = sparse.vstack(stack, format="csr")
    outputs = _moved_numbers(equation, arguments)
    return [_rows(every, np.nan_to_num(np.asarray(o)).astype(int)) for o in outputs]


def _moved_numbers(equation: Any, arguments: list[Any]) -> list[Any]:
    """NumPy does the commonest moves, since JAX would compile each of them."""
    name, options, first = equation.primitive.name, equation.params, arguments[0]
    if name == "squeeze" or (name == "reshape" and options["dimensions"] is None):
        return [first]
    if name == "broadcast_in_dim":
        lengths = np.ones(len(options["shape"]), int)
        lengths[list(options["broadcast_dimensions"])] = first.shape
        return [np.broadcast_to(first.reshape(lengths), options["shape"])]
    if name == "slice":
        steps = options["strides"] or [1] * first.ndim
        return [first[tuple(map(slice, options["start_indices"], options["limit_indices"], steps))]]
    return apply(equation, arguments)


def _contracted(axes: Any, inputs: list[Sets | None], known: list[Any], shapes: list[Any]) -> Sets:
    """A matrix product. Zeros in a constant operand pass nothing on."""
    numbers = []
    for shape, summed, batch in zip(shapes, *axes, strict=True):
        free = [axis for axis in range(len(shape)) if axis not in (*summed, *batch)]
        lengths = [math.prod(shape[axis] for axis in group) for group in (batch, free, summed)]
        numbers.append(_numbered(shape).transpose([*batch, *free, *summed]).reshape(lengths))
    result = _numbered([*numbers[0].shape[:2], numbers[1].shape[1]])
    parts = []
    for side, targets in enumerate([result, result.transpose(0, 2, 1)]):
        sets, own, other = inputs[side], numbers[side], known[1 - side]
        if sets is None:
            continue
        if other is None or np.all(other):
            lines = _numbered(own.shape[:2])[:, :, None]
            parts.append(
                _linked(_linked(sets, lines, own, lines.size), targets, lines, result.size)
            )
            continue
        batch, column, inner = np.nonzero(np.ravel(other)[numbers[1 - side]])
        if len(batch) * own.shape[1] > MOST_ENTRIES:
            raise TooDense
        parts.append(_linked(sets, targets[batch, :, column], own[batch, :, inner], result.size))
    return _union(parts)


def _scattered(equation: Any, inputs: list[Sets | None], indices: Any, shapes: list[Any]) -> Sets:
    parts = [] if inputs[0] is None else [inputs[0]]
    if inputs[2] is not None:
        base = np.zeros(shapes[0])
        back = jax.vjp(lambda new: apply(equation, [base, indices, new])[0], np.zeros(shapes[2]))[1]
        targets = np.asarray(back(_numbered(shapes[0]) + 1.0)[0]).ravel().astype(int) - 1
        origins = np.flatnonzero(targets >= 0)
        parts.append(_linked(inputs[2], targets[origins], origins, base.size))
    return _union(parts)
