"""Search, copy and rewrite PyTensor graphs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from integrand.adapters.extras import require
from integrand.adapters.pytensor_batches import Batched
from integrand.adapters.pytensor_nodes import Operand, is_a, quickly
from integrand.adapters.source import Tensors
from integrand.errors import ModelError

# Graphs are first run at this value of each entry, only to learn their shapes.
EXAMPLE = 0.5
REWRITES = (
    "merge1",
    "useless",
    "canonicalize",
    "stabilize",
    "ShapeOpt",
    "local_check_parameter_to_ninf_switch",
)
# Canonical graphs multiply by -1, so only these turn log(1 - sigmoid(x)) into its stable form.
SPECIALISATIONS = ("local_mul_specialize", "log1p_neg_sigmoid")


def ancestors(outputs: Sequence[Any]) -> list[Any]:
    return list(require("pytensor.graph.traversal").ancestors(outputs))


def computed_from(inputs: list[Any], outputs: list[Any]) -> list[Any]:
    """The real arrays between a graph's inputs and outputs, apart from any that are random."""
    reached, random = dict.fromkeys(inputs), set()
    for node in require("pytensor.graph.traversal").toposort(outputs, blockers=inputs):
        if any(x in random or is_a(x, "SharedVariable") for x in node.inputs):
            random.update(node.outputs)
        elif any(x in reached for x in node.inputs):
            reached.update(dict.fromkeys(node.outputs))
    return [x for x in reached if is_a(x.type, "TensorType") and x.dtype == "float64"]


def parents(output: Any, among: Tensors) -> list[str]:
    above = set(ancestors([output]))
    return [name for name, variable in among.items() if variable in above]


def parents_first(conditionals: Tensors, values: Tensors) -> list[str]:
    order: list[str] = []

    def visit(name: str) -> None:
        if name not in order:
            for parent in parents(conditionals[name], values):
                visit(parent)
            order.append(name)

    for name in values:
        visit(name)
    return order


def replaced(outputs: list[Any], swaps: Mapping[Any, Any]) -> list[Any]:
    if not (outputs and swaps):
        return outputs
    return require("pytensor.graph.replace").graph_replace(outputs, swaps, strict=False)


def with_values(outputs: list[Any], at_values: Mapping[Any, Any]) -> list[Any]:
    """Graphs with values in place of random variables."""
    swaps = {rv: rv.type.filter_variable(v.astype(rv.type.dtype)) for rv, v in at_values.items()}
    return require("pytensor.graph.replace").clone_replace(outputs, swaps)


def frozen(*groups: Tensors) -> list[Tensors]:
    """Copies of graphs, with today's values as constants in place of `pm.Data`."""
    outputs = [tensor for group in groups for tensor in group.values()]
    swaps = {
        x: x.type.constant_type(x.type, x.get_value(), x.name)
        for x in ancestors(outputs)
        if is_a(x, "SharedVariable") and not is_a(x.type, "RandomType")
    }
    copies = iter(require("pytensor.graph.replace").clone_replace(outputs, swaps))
    return [{name: next(copies) for name in group} for group in groups]


def frozen_generators(outputs: list[Any]) -> list[Any]:
    """Graphs with generators of their own, so that seeding them leaves the user's model alone."""
    shared = require("pytensor").shared
    old = [x for x in ancestors(outputs) if is_a(x, "SharedVariable")]
    return replaced(outputs, {x: shared(np.random.default_rng(0)) for x in old})


def function_graph(inputs: list[Any] | None, outputs: list[Any]) -> Any:
    graph = require("pytensor.graph.fg").FunctionGraph
    return graph(inputs, outputs, clone=True, copy_inputs=False, copy_orphans=False)


def shapes_of(rvs: list[Any]) -> list[tuple[int, ...]]:
    shapes = require("pymc.pytensorf").constant_fold(
        [rv.shape for rv in rvs], raise_not_constant=False
    )
    if varying := [rv.name for rv, s in zip(rvs, shapes, strict=True) if hasattr(s, "owner")]:
        raise ModelError(f"The shape of {varying} depends on a random variable. It must be fixed.")
    return [tuple(map(int, shape)) for shape in shapes]


def simplified(outputs: list[Any]) -> list[Any]:
    """Stable forms of the graphs, in which invalid arguments give a density of zero."""
    pt, rewriting = require("pytensor.tensor"), require("pytensor.graph.rewriting.utils")
    query = require("pytensor.graph.rewriting.db").RewriteDatabaseQuery(include=SPECIALISATIONS)
    last = require("pytensor.compile").optdb["specialize"].query(query)
    graph = function_graph(None, [pt.as_tensor(output) for output in outputs])
    with quickly():
        rewriting.rewrite_graph(graph, include=REWRITES, custom_rewrite=last)
        basic = require("pytensor.graph.rewriting.basic")
        basic.out2in(basic.node_rewriter([pt.switch])(_switch_first)).rewrite(graph)
    return list(graph.outputs)


def _switch_first(graph: Any, node: Any) -> list[Any] | None:
    """switch(c, f(a), f(b)) as f(switch(c, a, b)), which halves the work of a logistic model."""
    condition, *branches = node.inputs
    yes, no = (branch.owner for branch in branches)
    if not (yes and no and is_a(yes.op, "Elemwise") and yes.op == no.op):
        return None
    if not (len(yes.inputs) == len(no.inputs) == 1 and yes.inputs[0].type == no.inputs[0].type):
        return None
    if any(len(graph.clients[branch]) > 1 for branch in branches):
        return None
    inner = node.op(condition, *yes.inputs, *no.inputs)
    return [yes.op(*(_switch_first(graph, inner.owner) or [inner]))]


def batched(inputs: Collection[Any], outputs: list[Any]) -> Batched:
    if any(is_a(x, "SharedVariable") for x in ancestors(outputs)):
        outputs = simplified(outputs)  # A random variable may be there for its shape alone.
        if any(is_a(x, "SharedVariable") for x in ancestors(outputs)):
            raise ModelError(
                "The model uses random numbers apart from its variables, as from a minibatch or "
                "an unnamed .dist(). Make each of those a variable of the model."
            )
    examples = [Operand(np.full(x.type.shape, EXAMPLE), True) for x in inputs]
    return Batched(list(inputs), outputs, examples)
