"""Run a PyTensor graph of one point on a batch, as a list of NumPy calls.

PyTensor's own backends take seconds to compile, and then evaluate one point a call. This takes
milliseconds, and needs neither a C compiler nor JAX. The batch is the last axis of each array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from integrand.adapters.extras import require
from integrand.adapters.pytensor_nodes import (
    Operand,
    at_one_point,
    batch_first,
    batch_last,
    is_a,
    output_varies,
    quickly,
    widened,
)
from integrand.adapters.pytensor_rules import batched
from integrand.records import Array

# A batch is cut into parts whose largest array has about this many entries, and so stays in cache.
ENTRIES_AT_ONCE = 2**16
# NumPy's inner loops run along the batch, so a part has at least this many points, unless its
# arrays are so long that the allocator would fetch new pages for each. Then it has just one.
FEWEST_AT_ONCE, LONG_ARRAY = 12, 2**14
# Data this many times larger than any other array are the cost, so they are read once for this many
# points, if that leaves no array with more entries than this.
WIDE_DATA, WIDE_AT_ONCE, MOST_ENTRIES = 24, 32, 2**23


class _Step(NamedTuple):
    function: Callable[..., Any]
    inputs: list[int]
    outputs: list[int]


class Batched:
    """The outputs of a graph as a function of its inputs, which have the shapes of `examples`.

    Whatever does not depend on their values, as no shape does, is computed once.
    """

    def __init__(
        self, inputs: Sequence[Any], outputs: Sequence[Any], examples: Sequence[Operand]
    ) -> None:
        self._slots, self._steps = list(examples), list[_Step]()
        self._inputs = [k for k, example in enumerate(examples) if example.varies]
        with quickly():
            self._outputs = self._add(dict(zip(inputs, range(len(inputs)), strict=True)), outputs)
        self.results = [self._slots[slot] for slot in self._outputs]  # at the example
        read = {slot for step in self._steps for slot in step.inputs} | set(self._outputs)
        self._constants = [
            slot.lifted if k in read and not slot.varies else None
            for k, slot in enumerate(self._slots)
        ]
        self._kinds = [(r.shape, np.asarray(r.value).dtype) for r in self.results]
        self._at_once = _points_at_once([self._slots[slot] for slot in read])
        self._slots.clear()  # They hold every array of the example.
        last_use = {slot: k for k, step in enumerate(self._steps) for slot in step.inputs}
        self._spent: list[list[int]] = [[] for _ in self._steps]
        for slot, k in last_use.items():
            if slot not in self._outputs:
                self._spent[k].append(slot)

    def __call__(self, arrays: Sequence[Array], count: int) -> list[Array]:
        """The outputs, from the inputs that vary. Here the batch is the first axis."""
        results = [np.empty((count, *shape), dtype) for shape, dtype in self._kinds]
        with np.errstate(all="ignore"):
            for start in range(0, count, self._at_once):
                rows = slice(start, start + self._at_once)
                part = [np.ascontiguousarray(batch_last(a[rows]), float) for a in arrays]
                for result, found in zip(results, self.run(part), strict=True):
                    result[rows] = batch_first(found)
        return results

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """The same with the batch last. An output that is constant has a last axis of one."""
        slots: list[Any] = self._constants.copy()
        for slot, array in zip(self._inputs, arrays, strict=True):
            slots[slot] = array
        read = slots.__getitem__
        for (function, inputs, outputs), spent in zip(self._steps, self._spent, strict=True):
            found = function(*map(read, inputs))
            if len(outputs) == 1:
                slots[outputs[0]] = found
            else:
                slots[outputs[0] : outputs[-1] + 1] = found
            for slot in spent:
                slots[slot] = None
        return [slots[slot] for slot in self._outputs]

    def _add(self, slot_of: dict[Any, int], outputs: Sequence[Any]) -> list[int]:
        """Append the steps of a graph whose inputs have slots, and return its outputs' slots."""

        def find(variable: Any) -> int:
            if variable not in slot_of:
                (slot_of[variable],) = self._keep([variable.data], varies=False)
            return slot_of[variable]

        traversal = require("pytensor.graph.traversal")
        for node in traversal.toposort(outputs, blockers=list(slot_of)):
            inputs = [find(variable) for variable in node.inputs]
            if is_a(node.op, "OpFromGraph"):
                inner = dict(zip(node.op.inner_inputs, inputs, strict=True))
                found = self._add(inner, node.op.inner_outputs)
            else:
                found = self._add_node(node, inputs)
            slot_of.update(zip(node.outputs, found, strict=True))
        return [find(output) for output in outputs]

    def _add_node(self, node: Any, inputs: list[int]) -> list[int]:
        operands = [self._slots[slot] for slot in inputs]
        if not output_varies(node, operands):
            return self._keep(at_one_point(node)(*[o.value for o in operands]), varies=False)
        function = _scan(node, operands) or batched(node, operands)
        found = function(*[operand.lifted for operand in operands])
        found = [found] if len(node.outputs) == 1 else found
        outputs = self._keep([value[..., 0] for value in found], varies=True)
        self._steps.append(_Step(function, inputs, outputs))
        return outputs

    def _keep(self, values: Sequence[Any], varies: bool) -> list[int]:
        self._slots += [Operand(value, varies) for value in values]
        return list(range(len(self._slots) - len(values), len(self._slots)))


def _points_at_once(operands: list[Operand]) -> int:
    largest, data = (
        max([1, *(np.size(o.value) for o in operands if o.varies == varies)])
        for varies in (True, False)
    )
    if data >= WIDE_DATA * largest:
        fewest = min(WIDE_AT_ONCE, MOST_ENTRIES // largest)
    else:
        fewest = FEWEST_AT_ONCE if largest < LONG_ARRAY else 1
    return max(ENTRIES_AT_ONCE // largest if largest < LONG_ARRAY else 1, fewest)


def _scan(node: Any, operands: list[Operand]) -> Callable[..., Any] | None:
    """A loop over steps, each of which takes the whole batch."""
    if not is_a(node.op, "Scan") or node.op.info.as_while or operands[0].varies:
        return None
    info, steps = node.op.info, int(operands[0].value)
    reads = [*info.mit_mot_in_slices, *info.mit_sot_in_slices, *info.sit_sot_in_slices]
    writes = [*info.mit_mot_out_slices, *[(0,)] * (len(reads) - info.n_mit_mot)]
    if len(node.outputs) != len(reads) + info.n_nit_sot:
        return None
    # The node's inputs: the steps, sequences, states, lengths of the other outputs, and the rest.
    a, b, c = 1 + info.n_seqs, 1 + info.n_seqs + len(reads), len(operands) - info.n_non_seqs
    moving = [
        *operands[1:a],
        *(o for o, taps in zip(operands[a:b], reads, strict=True) for _ in taps),
    ]
    if steps == 0 or any(operand.varies for operand in operands[b:c]):
        return None
    examples = [Operand(operand.value[0], True) for operand in moving] + operands[c:]
    body = Batched(node.op.inner_inputs, node.op.inner_outputs, examples)
    kept = body.results[len(body.results) - info.n_nit_sot :]
    lengths = [int(operand.value) for operand in operands[b:c]]
    starts = [-min(taps) for taps in reads] + [0] * len(kept)
    writes += [(0,)] * len(kept)
    sizes = [operand.shape[0] for operand in operands[a:b]] + lengths
    if any(size < steps + start for size, start in zip(sizes, starts, strict=True)):
        return None  # A buffer that wraps around.

    def loop(*arrays: Array) -> Any:
        count = max(x.shape[-1] for x, o in zip(arrays, operands, strict=True) if o.varies)
        sequences = [widened(x, count) for x in arrays[1:a]]
        stores = [widened(x, count).copy() for x in arrays[a:b]] + [
            np.zeros((length, *r.shape, count), np.asarray(r.value).dtype)
            for length, r in zip(lengths, kept, strict=True)
        ]
        rest = [x for x, o in zip(arrays[c:], operands[c:], strict=True) if o.varies]
        for step in range(steps):
            states = [
                stores[k][step + starts[k] + t].copy() for k, ts in enumerate(reads) for t in ts
            ]
            found = iter(body.run([*(x[step] for x in sequences), *states, *rest]))
            for store, start, taps in zip(stores, starts, writes, strict=True):
                for tap in taps:
                    store[step + start + tap] = next(found)
        return stores if len(stores) > 1 else stores[0]

    return loop
