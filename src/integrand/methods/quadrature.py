"""Deterministic rules: on grids adapted to the modes, on a fixed grid, and by subdivision."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import integrate, special

from integrand.engine.approximation import Approximation, outcome_of_points
from integrand.engine.modes import Modes
from integrand.engine.search import as_mixture
from integrand.errors import OptionError, UnreliableError
from integrand.model.charts import ScaleChart
from integrand.numerics import rules
from integrand.numerics.bumps import Bumps
from integrand.numerics.climb import Summits
from integrand.numerics.weights import log_sum_exp
from integrand.records import Array, Outcome
from integrand.run.charted import charted
from integrand.run.target import Target

RuleName: TypeAlias = Literal[
    "gauss-hermite", "sparse", "adaptive", "normal-midpoint", "logistic-midpoint"
]

# The default grid is the finest of about this size, within the rule's range of nodes an axis.
USUAL_SIZE = 20_000
DEFAULT_NODES = {
    "gauss-hermite": range(3, 32),
    "sparse": range(3, 22, 2),
    "normal-midpoint": range(3, 101),
    "logistic-midpoint": range(3, 101),
}
LARGEST_GRID = 1_000_000
LARGEST_ENTRIES = 20_000_000
# Beyond this, the outer Gauss-Hermite weights underflow.
MOST_HERMITE_NODES = 301
# By dimension: SciPy's rules with the calls of one subdivision, of which the first that the budget
# allows is used, and the relative tolerance.
CUBATURES = {1: {"gk21": 110}, 2: {"gk15": 2000}, 3: {"gk15": 57_000, "genz-malik": 700}}
TOLERANCES = {1: 1e-8, 2: 1e-6, 3: 1e-4}
FEWEST_SUBDIVISIONS = 4
# Expectations come from Gauss-Legendre rules of this many nodes a side, on the final regions.
SIDES = {"gk21": 21, "gk15": 10, "genz-malik": 4}
# The Cauchy map's scale, in standard deviations, at which both normals and long ridges converge.
WIDTH = 3.0
CUBATURE_CALLS = 300_000


class SignedPoints(NamedTuple):
    """Standard points, with weights of either sign that sum to one."""

    points: Array
    weights: Array


def planned_nodes(target: Target, rule: RuleName, nodes: int | None, copies: int = 1) -> int:
    """The nodes along an axis. It refuses a grid that is too large, in this many copies."""
    dim = target.dim
    if rule == "adaptive":
        if dim not in CUBATURES:
            raise OptionError(
                f"The adaptive rule is for 1 to 3 dimensions, and the model has {dim}. "
                "Use rule='gauss-hermite' or 'sparse', or fit."
            )
        if nodes is not None:
            raise OptionError("The adaptive rule chooses its own nodes. Leave nodes out.")
        return 0

    def size(count: int) -> float:
        return copies * (rules.sparse_size(count, dim) if rule == "sparse" else count**dim)

    limit = min(LARGEST_GRID, LARGEST_ENTRIES // dim, target.calls_left)
    if nodes is None:
        choices = DEFAULT_NODES[rule]
        nodes = max(
            (n for n in choices if size(n) <= min(USUAL_SIZE, limit / 2)), default=choices[0]
        )
    nodes = int(nodes)
    if rule in ("gauss-hermite", "sparse") and nodes > MOST_HERMITE_NODES:
        raise OptionError(f"This rule takes at most {MOST_HERMITE_NODES} nodes. Use 'adaptive'.")
    if rule == "sparse" and nodes % 2 == 0:
        raise OptionError(f"The sparse rule takes an odd number of nodes, not {nodes}.")
    if (total := size(nodes)) > limit:
        text = f"{int(total):,}" if total < 1e15 else f"about 1e{len(str(int(total))) - 1}"
        raise OptionError(
            f"The grid of {nodes} nodes an axis in {dim} dimensions has {text} points"
            + f" over {copies} modes" * (copies > 1)
            + f", and the limit is {limit:,.0f}. Use fewer nodes, "
            + "rule='sparse' (for up to about 15 dimensions), " * (rule != "sparse")
            + "or fit."
        )
    return nodes


def adapted(
    target: Target, modes: Modes, name: RuleName, nodes: int, rng: np.random.Generator
) -> tuple[Outcome, SignedPoints | None]:
    """A rule at each mode (Naylor and Smith 1982, Applied Statistics 31, 214).

    It integrates the density's ratio to the whole Laplace mixture, so no mass counts twice.
    Also returns the points, if their weights have both signs.
    """
    target.enter("integrating")
    build = {"sparse": rules.sparse, "normal-midpoint": rules.normal_midpoint}
    rule = build.get(name, rules.gauss_hermite)(nodes, target.dim)
    chart, bumps = modes.chart, Bumps.like(as_mixture(modes.peaks))
    points, signs = bumps.around_each(rule.nodes), np.tile(rule.signs, len(bumps))
    log_weight = charted(target, chart)(points) - bumps.log_density(points)
    log_weight += np.add.outer(np.log(bumps.weights), rule.log_weights).ravel()
    log_integral, approximation = _log_total(log_weight, signs), Approximation(chart, bumps)
    method = f"adapted {name.replace('gauss-hermite', 'Gauss-Hermite')} rule, {nodes} nodes an axis"
    standard, notes, signed = chart.to_standard(points), modes.notes, None
    if (signs > 0).all():
        outcome = outcome_of_points(method, log_integral, standard, log_weight)
    else:
        outcome, used = (
            approximation.outcome(method, log_integral, rng),
            np.isfinite(standard).all(1),
        )
        signed = SignedPoints(standard[used], (signs * np.exp(log_weight - log_integral))[used])
        notes += ("Some weights are negative, so all but expect comes from the Laplace mixture.",)
    return replace(outcome, approximation=approximation, notes=notes), signed


def logistic_midpoint(target: Target, nodes: int) -> Outcome:
    """The midpoint rule after mapping each unconstrained coordinate by the logistic function."""
    target.enter("integrating")
    chart, rule = (
        ScaleChart(target.model),
        rules.product((rules.midpoints(nodes), np.ones(nodes)), target.dim),
    )
    points = (special.logit(rule.nodes) - chart.centre) / chart.spread
    log_weight = charted(target, chart)(points) + rule.log_weights
    log_weight -= np.log(rule.nodes * (1 - rule.nodes) * chart.spread).sum(1)
    method = f"logistic-midpoint rule, {nodes} nodes an axis"
    log_integral = _log_total(log_weight, rule.signs)
    return outcome_of_points(method, log_integral, chart.to_standard(points), log_weight)


def adaptive(target: Target, peaks: Summits) -> Outcome:
    """SciPy's cubature on a cube, which a heavy-tailed map lays over each summit."""
    target.enter("integrating")
    dim, bumps = target.dim, Bumps.like(as_mixture(peaks))
    tolerance, calls = TOLERANCES[dim], min(CUBATURE_CALLS, target.calls_left / 3) / len(bumps)
    costs = CUBATURES[dim]
    rule = next((k for k in costs if costs[k] * FEWEST_SUBDIVISIONS <= calls), list(costs)[-1])
    level = float(log_sum_exp(peaks.log_masses))

    def mapped(uniform: Array) -> tuple[Array, Array]:
        """Points through each summit's map, a Cauchy quantile function, and their log terms."""
        points = bumps.around_each(WIDTH * np.tan(np.pi * (uniform - 0.5)))
        log_maps = -np.log(np.pi * (WIDTH + bumps.whiten(points) ** 2 / WIDTH)).sum(1)
        log_cover = log_sum_exp(log_maps + (np.log(bumps.weights) - bumps.log_volumes)[:, None])
        log_terms = target(points) - log_cover + np.repeat(np.log(bumps.weights), len(uniform))
        return points, np.fmax(log_terms, -np.inf)

    def integrand(uniform: Array) -> Array:
        return np.exp(mapped(uniform)[1] - level).reshape(len(bumps), -1).sum(0)

    subdivisions = max(int(calls / costs[rule]), 1)
    found = integrate.cubature(
        integrand,
        np.zeros(dim),
        np.ones(dim),
        rule=rule,
        rtol=tolerance,
        max_subdivisions=subdivisions,
    )
    log_integral = level + _log_total(np.log(np.abs([found.estimate])), np.sign([found.estimate]))

    legendre = rules.product(special.roots_legendre(SIDES[rule]), dim)
    low, width = np.array([(region.a, region.b - region.a) for region in found.regions]).swapaxes(
        0, 1
    )
    points, log_terms = mapped(
        (low[:, None] + width[:, None] * (legendre.nodes + 1) / 2).reshape(-1, dim)
    )
    log_volumes = np.add.outer(np.log(width).sum(1), legendre.log_weights).ravel()
    method = f"adaptive cubature over {len(low)} regions"
    outcome = outcome_of_points(
        method, log_integral, points, log_terms + np.tile(log_volumes, len(bumps))
    )
    note = f"The subdivisions ran out before the relative tolerance of {tolerance:g} was met."
    notes = (note,) * (found.status != "converged")
    return replace(outcome, error=float(found.error / found.estimate), notes=notes)


def _log_total(log_terms: Array, signs: Array) -> float:
    log_total, sign = special.logsumexp(log_terms, b=signs, return_sign=True)
    if not (sign > 0 and np.isfinite(log_total)):
        raise UnreliableError(
            "The rule's sum is not a positive number, so its nodes do not resolve this posterior. "
            "Use fit."
        )
    return float(log_total)
