"""Refine a flow by least squares on the log density itself.

Maximum likelihood learns only from where weighted points lie, so its error falls slowly and it
stalls when the weights are uneven. Each point's log density is an exact equation. When the flow's
family is close to the truth, a few equations for each coefficient pin it down, tails included
(compare Salimans and Knowles 2013, Bayesian Analysis 8, 837).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from integrand.numerics.autoregression import SHAPES, shapes_of
from integrand.numerics.conditionals import Design
from integrand.numerics.marginals import marginals_from
from integrand.numerics.mixture import Layer
from integrand.numerics.regression import select
from integrand.numerics.weights import effective_size, weighted_quantile
from integrand.records import Array

ITERATIONS = 14
# A mismatch that is still this large, and falling slowly, after this many steps will stay large.
HOPELESS, FAIR_TRIAL = 1.0, 2
POINTS_PER_COEFFICIENT = 2
MOST_OFFERED = 320
LEAST_DAMPING = 1e-7
# A residual's log density is a normal's plus its odd and heavy-tailed shapes, held beyond this.
PROFILE_RANGE = 4.5
PROFILE_CORE = 2.5
PROFILE_SHAPES = [2, 3, 4]
PROFILE_GRID = np.linspace(-7, 7, 561)
# Points count fully down to the density below which this share of the posterior lies.
LOW_SHARE = 0.005
# A mismatch this small, in squared nats, costs under 2% of the draws.
GOOD_ENOUGH = 0.02


class _Fit(NamedTuple):
    coefficients: Array  # (3, d, features)
    profiles: Array  # (d, shapes)
    log_density: Array  # (n,), up to a constant
    residuals: Array  # (d, n)
    scales: Array  # (d, n)
    extra: Array  # (d, n)
    shapes: Array  # (d, shapes, n)


def _profile_shapes(residuals: Array) -> Array:
    reach = np.full(len(residuals), PROFILE_RANGE)
    return shapes_of(residuals, -reach, reach).reshape(len(residuals), SHAPES, -1)[
        :, PROFILE_SHAPES
    ]


def _evaluate(x: Array, features: Array, coefficients: Array, profiles: Array) -> _Fit:
    used = coefficients.any((0, 1))
    location, log_scale, extra = coefficients[:, :, used] @ features[used]
    scales = np.exp(log_scale)
    residuals = (x - location) / scales - scales * extra
    shapes = _profile_shapes(residuals)
    log_density = ((profiles[:, None] @ shapes)[:, 0] - residuals**2 / 2 - log_scale).sum(0)
    return _Fit(coefficients, profiles, log_density, residuals, scales, extra, shapes)


def _sensitivities(fit: _Fit) -> Array:
    """The log density's derivatives (3, d, n) by each location, log scale and variance term."""
    slope, bent = fit.residuals.copy(), np.flatnonzero(fit.profiles.any(1))
    if len(bent):
        change = _profile_shapes(fit.residuals[bent] + 1e-6) - fit.shapes[bent]
        slope[bent] -= (fit.profiles[bent, None] @ change)[:, 0] / 1e-6
    by_scale = slope * (fit.residuals + 2 * fit.scales * fit.extra) - 1
    return np.array([slope / fit.scales, by_scale, slope * fit.scales])


def match_density(
    design: Design, coefficients: Array, log_density: Array, weights: Array, rows: Array
) -> tuple[Layer, ...]:
    """Robust Levenberg-Marquardt steps from the given coefficients, taking in terms that help."""
    low = weighted_quantile(log_density, weights, np.array(LOW_SHARE))
    x, features, wanted = design.x[:, rows], design.features[:, rows], log_density[rows]
    low, dim = min(low, np.median(wanted)) - 1, len(x)
    emphasis = 1 + np.minimum(weights[rows] / weights[rows].mean(), 4)

    def scatter(fit: _Fit) -> tuple[float, float]:
        miss = np.nan_to_num(wanted - fit.log_density)
        middle = float(weighted_quantile(miss, weights[rows], np.array(0.5)))
        return float(weights[rows] @ np.minimum(np.abs(miss - middle), 30)), middle

    flat = np.zeros((dim, len(PROFILE_SHAPES)))
    fit = min(
        (_evaluate(x, features, c, flat) for c in (coefficients, design.normal())), key=scatter
    )
    offset = scatter(fit)[1]
    damping = LEAST_DAMPING
    losses: list[float] = []
    for iteration in range(ITERATIONS):
        # A point matters if either density is high there: the flow must not invent mass.
        miss = np.nan_to_num(wanted - fit.log_density - offset, nan=np.inf)
        matters = emphasis * np.exp(np.minimum(np.fmax(wanted, wanted - miss) - low, 0) / 2)
        width = max(float(weighted_quantile(np.abs(miss), matters, np.array(0.5))) * 3, 1.0)

        def loss(miss: Array, matters: Array = matters, width: float = width) -> float:
            squared = np.fmin((miss / width) ** 2, 1e12)
            return float(matters @ np.log1p(squared) / matters.sum()) * width**2

        before, trust = loss(miss), matters / (1 + (miss / width) ** 2)
        if iteration >= FAIR_TRIAL and before > max(HOPELESS, 0.6 * losses[-2]):
            break
        losses.append(before)
        if not (before > GOOD_ENOUGH and trust.max() > 0):
            break
        by_coefficient, by_profile = _step(fit, features, design.allowed, miss, trust, damping)
        for share in (1, 0.4, 0.1):
            trial = _evaluate(
                x,
                features,
                fit.coefficients + share * by_coefficient,
                fit.profiles + share * by_profile,
            )
            # A step also shifts every point alike, at second order. The constant takes that up.
            left = np.nan_to_num(wanted - trial.log_density - offset)
            shift = float(trust @ np.clip(left, -10 * width, 10 * width) / trust.sum())
            if (after := loss(left - shift)) < before:
                fit, offset = trial, offset + shift
                break
        if (share == 1 and after > 0.93 * before) or damping > 0.01:
            break
        damping = max(damping / 10, LEAST_DAMPING) if share == 1 else damping * 30

    bent = np.flatnonzero(fit.profiles.any(1))
    profiles = fit.profiles[bent] @ _profile_shapes(PROFILE_GRID[None])[0] - PROFILE_GRID**2 / 2
    # No points hold a profile down far out, so there it is made to fall.
    is_outer = PROFILE_GRID > PROFILE_CORE
    far = PROFILE_GRID[is_outer]
    for side in (profiles, profiles[:, ::-1]):
        side[:, is_outer] = np.minimum.accumulate(side[:, is_outer] + far, axis=1) - far
    return design.layer(fit.coefficients), marginals_from(PROFILE_GRID, profiles, bent, dim)


def _step(
    fit: _Fit, features: Array, allowed: Array, miss: Array, trust: Array, damping: float
) -> tuple[Array, Array]:
    """The Gauss-Newton step in the terms in use, and in the most promising of the others."""
    rows = trust > 1e-6 * trust.max()
    root, dim = np.sqrt(trust[rows]), len(fit.residuals)
    miss, features = root * miss[rows], features[:, rows]
    slopes, shapes = _sensitivities(fit)[:, :, rows] * root, fit.shapes[:, :, rows] * root
    centred = shapes - (shapes @ root / (root @ root))[:, :, None] * root
    promise = np.concatenate(
        [
            np.where(allowed, ((slopes * miss) @ features.T) ** 2 / (slopes**2 @ features.T**2), 0),
            30 * (centred @ miss) ** 2 / (centred**2).sum(2),  # Mostly collinear with the scale.
        ],
        axis=None,
    )
    in_use = fit.coefficients != 0
    in_use[:2, :, 0] = True
    active = np.flatnonzero(np.concatenate([in_use, fit.profiles != 0], axis=None))
    promise[active] = promise[~np.isfinite(promise)] = 0
    count = effective_size(trust)
    room = min(20 + 12 * dim, MOST_OFFERED) if count > POINTS_PER_COEFFICIENT * len(active) else 0
    offered = np.argsort(-promise)[: min(room, np.count_nonzero(promise))]

    terms = np.concatenate([active, offered])
    of_profile = terms >= in_use.size
    slope, feature = np.divmod(terms[~of_profile], len(features))
    jacobian = np.empty((1 + len(terms), len(root)))
    jacobian[0] = root
    jacobian[1:][~of_profile] = slopes.reshape(3 * dim, -1)[slope] * features[feature]
    jacobian[1:][of_profile] = shapes.reshape(-1, len(root))[terms[of_profile] - in_use.size]
    gram = jacobian @ jacobian.T
    gram[np.diag_indices(len(gram))] *= 1 + damping
    solution = select(
        gram,
        jacobian @ miss,
        miss @ miss,
        np.arange(len(gram)) > len(active),
        count,
        1 + len(active),
    )
    step = np.zeros(len(promise))
    step[terms] = solution[1:]
    return (
        step[: in_use.size].reshape(in_use.shape),
        step[in_use.size :].reshape(dim, -1),
    )
