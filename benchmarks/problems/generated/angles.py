"""Angles on [0, 2 pi] whose posteriors wrap around the edge, which cuts one mode into pieces."""

from __future__ import annotations

import numpy as np
from scipy import special, stats

from ..common import Problem, box, normal
from .draws import draw_count, log_uniform, scale_prior
from .quadrature import integrate
from .separable import Separable

TURN = 2 * np.pi
# Each angle can halve a piece's basin, so five leave about 3% of the prior.
MOST_ANGLES = 5
NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(400)
CIRCLE = np.pi * (NODES + 1)  # crowded at the edges, where the mass is


def draw_angles(rng, count, error):
    """True angles. The first, and half of the others, lie within about `error` of the edge."""
    at_edge = (rng.random(count) < 0.5) | (np.arange(count) == 0)
    return np.where(at_edge, rng.normal(0, 0.5 * error, count), rng.uniform(0, TURN, count))


def halves(masses):
    """The shares of an angle's two ends, from its masses on CIRCLE, if they are well separated."""
    below = float(masses[np.pi > CIRCLE].sum())
    separated = masses[np.abs(CIRCLE - np.pi) < 0.5].sum() < 1e-4 and 1e-3 < below < 1 - 1e-3
    return (below, 1 - below) if separated else ()


def end_of_first_angle(xp, angles, **_):
    return (angles[..., 0] > np.pi) * 1


def directions(rng):
    """Groups of von Mises bearings, with a mean direction each and a common concentration."""
    groups, rows = draw_count(rng, 1, MOST_ANGLES), draw_count(rng, 8, 40)
    true_kappa = log_uniform(rng, 0.7, 8)
    truth = draw_angles(rng, groups, (rows * true_kappa) ** -0.5)
    resultant = np.exp(1j * rng.vonmises(truth, true_kappa, (rows, groups))).sum(0)
    length, heading = np.abs(resultant), np.angle(resultant)
    kappa_prior = scale_prior(rng, true_kappa)

    def log_likelihood(xp, angles, kappa):
        alignment = xp.sum(length * xp.cos(angles - heading), -1)
        return kappa * alignment - rows * groups * (np.log(TURN) + log_bessel(xp, kappa))

    def given(kappa):
        aligned = kappa[:, None] * length
        each = np.log(special.i0e(aligned)) + aligned
        return each.sum(1) - rows * groups * (np.log(TURN * special.i0e(kappa)) + kappa)

    grid = integrate(given, [kappa_prior], 16)
    (kappa,) = grid.nodes
    heights = kappa[:, None, None] * length[:, None] * np.cos(CIRCLE - heading[:, None])
    masses = grid.mean(special.softmax(heights + np.log(NODE_WEIGHTS), -1))
    shares = halves(masses[0])
    return Problem(
        "hard",
        {"angles": box(0, TURN, groups), "kappa": kappa_prior},
        log_likelihood,
        grid.log_evidence,
        "directions in closed form, concentration on a grid",
        means={"angles": masses @ CIRCLE, "kappa": grid.mean(kappa)},
        shares=shares,
        mode_of=end_of_first_angle if shares else None,
        wraps=True,
    )


def log_bessel(xp, x):
    """log I0(x), by its asymptotic series where I0 itself would overflow."""
    large = xp.maximum(x, 80.0)
    series = large - 0.5 * xp.log(TURN * large) + 1 / (8 * large) + 1 / (16 * large**2)
    return xp.where(x < 80, xp.log(xp.i0(xp.minimum(x, 80.0))), series)


def phases(rng):
    """Harmonics of a known period, each with an amplitude and a phase.

    A Rayleigh amplitude and a uniform phase are a pair of normal weights in polar form.
    """
    harmonics, rows = draw_count(rng, 1, MOST_ANGLES - 1), draw_count(rng, 20, 80)
    argument = rng.uniform(0, TURN, (rows, 1)) * np.arange(1, harmonics + 1)
    x = np.hstack([np.cos(argument), np.sin(argument)])
    clarity = log_uniform(rng, 2, 25, harmonics)  # amplitude over its standard error
    amplitudes, truth = clarity * np.sqrt(2 / rows), draw_angles(rng, harmonics, 1 / clarity)
    y = np.cos(argument - truth) @ amplitudes + rng.normal(size=rows)
    weight_sd, noise_prior = amplitudes.max() * log_uniform(rng, 0.7, 3), scale_prior(rng, 1.0)

    def log_likelihood(xp, amplitudes, angles, noise):
        weights = xp.concatenate([amplitudes * xp.cos(angles), amplitudes * xp.sin(angles)], -1)
        return xp.sum(normal(xp, y, weights @ x.T, noise[..., None]), -1)

    _, grid = Separable(lambda xp: x, y[:, None], weight_sd, {"noise": noise_prior}).solve(16)
    (noise,) = grid.nodes
    precision = x.T @ x / noise[:, None, None] ** 2 + np.eye(2 * harmonics) / weight_sd**2
    covariance = np.linalg.inv(precision)
    centre = covariance @ (x.T @ y) / noise[:, None] ** 2
    pairs = [[index, index + harmonics] for index in range(harmonics)]
    masses = np.array(
        [grid.mean(angle_masses(centre[:, p], covariance[:, p][:, :, p])) for p in pairs]
    )
    shares = halves(masses[0])
    return Problem(
        "hard",
        {
            "amplitudes": stats.rayleigh(np.zeros(harmonics), weight_sd),
            "angles": box(0, TURN, harmonics),
            "noise": noise_prior,
        },
        log_likelihood,
        grid.log_evidence,
        "amplitudes and phases in closed form, noise on a grid",
        means={"angles": masses @ CIRCLE, "noise": grid.mean(noise)},
        shares=shares,
        mode_of=end_of_first_angle if shares else None,
        wraps=True,
    )


def angle_masses(centre, covariance):
    """The masses on CIRCLE of the angle of each of a stack of bivariate normals."""
    ray, precision = np.stack([np.cos(CIRCLE), np.sin(CIRCLE)]), np.linalg.inv(covariance)
    pulled = precision @ ray
    curvature = np.sum(ray * pulled, 1)
    reach = np.sum(centre[..., None] * pulled, 1) / np.sqrt(curvature)
    # The radial integral, less a factor common to all rays so that it cannot overflow.
    common = np.einsum("ni,nij,nj->n", centre, precision, centre)[:, None] / 2
    radial = np.exp(-common) + np.sqrt(TURN) * reach * special.ndtr(reach) * np.exp(
        reach**2 / 2 - common
    )
    masses = NODE_WEIGHTS * radial / curvature
    return masses / masses.sum(1, keepdims=True)
