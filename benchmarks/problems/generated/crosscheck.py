"""A slow second opinion that sees only a problem's priors and likelihood.

Annealed particles find the posterior, and a mixture of t densities fitted to them is the proposal
for plain importance sampling. It is meant for checking the families in modest dimensions.
"""

from __future__ import annotations

import numpy as np
from scipy import special, stats

from .densities import log_sum_exp, student
from .maps import affine

PROPOSAL_DF = 4


def sizes(problem):
    return [p if isinstance(p, int) else np.size(p.median()) for p in problem.priors.values()]


class Unconstrained:
    """A problem on the whole of R^d: each prior's quantile is the logistic function of an axis."""

    def __init__(self, problem):
        self.problem, self.dim = problem, sum(sizes(problem))
        self.cuts = np.cumsum(sizes(problem))[:-1]
        self.scalars = {
            name
            for name, prior in problem.priors.items()
            if not isinstance(prior, int) and np.ndim(prior.median()) == 0
        }

    def evaluate(self, points):
        """The parameters, and the log of the posterior over the standard logistic density."""
        parameters, log_ratio = {}, 0.0
        for (name, prior), u in zip(
            self.problem.priors.items(), np.split(points, self.cuts, 1), strict=False
        ):
            if isinstance(prior, int):
                value = np.sinh(np.clip(u, -300, 300))
                log_ratio += np.log(np.hypot(1, value)).sum(1) - log_logistic(u)
            else:
                value = prior.ppf(special.expit(np.clip(u, -30, 30)))
            parameters[name] = value[:, 0] if name in self.scalars else value
        with np.errstate(over="ignore"):
            log_ratio += self.problem.log_likelihood(np, **parameters)
            if self.problem.log_prior:
                log_ratio += self.problem.log_prior(np, **parameters)
        return parameters, log_ratio


def log_logistic(u):
    return -np.sum(np.logaddexp(0, u) + np.logaddexp(0, -u), -1)


def effective_count(log_weights):
    return 1 / np.sum(special.softmax(log_weights) ** 2)


def anneal(rng, target, count, moves):
    points = rng.logistic(size=(count, target.dim))
    heights, power = target.evaluate(points)[1], 0.0
    while power < 1:
        step = 1 - power
        while effective_count(step * heights) < 0.5 * np.isfinite(heights).sum():
            step *= 0.6
        power = 1 if step == 1 - power else power + step
        chosen = rng.choice(count, count, p=special.softmax(step * heights))
        points, heights = points[chosen], heights[chosen]
        for _ in range(moves):
            # Differences between particles give steps of every useful size and direction.
            difference = points[rng.permutation(count)] - points[rng.permutation(count)]
            trial = points + difference * rng.choice([1, 0.4, 0.15, 0.03], (count, 1))
            trial_heights = target.evaluate(trial)[1]
            gain = power * (trial_heights - heights) + log_logistic(trial) - log_logistic(points)
            accepted = gain > -rng.exponential(size=count)
            points[accepted], heights[accepted] = trial[accepted], trial_heights[accepted]
    return points


def fit_proposal(rng, points, components):
    """Equally weighted t densities, each shaped like the particles near one of them."""
    dim, parts = points.shape[1], []
    for index in range(components):
        centre, near = points[rng.integers(len(points))], points
        wanted = max(15 * dim, len(points) >> index % 6)
        for _ in range(3):
            root = np.linalg.cholesky(np.atleast_2d(np.cov(near.T)))
            distance = np.sum(((points - centre) @ np.linalg.inv(root).T) ** 2, 1)
            near = points[np.argsort(distance)[:wanted]]
        root = np.linalg.cholesky(np.atleast_2d(np.cov(near.T)))
        parts.append(affine(student(dim, PROPOSAL_DF), 1.1 * root.T, near.mean(0)))
    return parts


def crosscheck(problem, rng, particles=1500, moves=6, components=24, draws=60_000):
    """The effective sample size, the error in log evidence, and the worst answer's z-score."""
    target = Unconstrained(problem)
    parts = fit_proposal(rng, anneal(rng, target, particles, moves), components)
    batches = []
    for part in parts:
        points = part.sample(rng, draws // components)
        log_proposal = log_sum_exp(np, np.stack([p.log_density(np, points) for p in parts], -1))
        parameters, log_ratio = target.evaluate(points)
        batches.append((parameters, log_ratio + log_logistic(points) - log_proposal))
    parameters = {name: np.concatenate([b[0][name] for b in batches]) for name in problem.priors}
    log_weights = np.concatenate([b[1] for b in batches]) + np.log(components)
    weights = special.softmax(log_weights)

    def score(values, exact):
        estimate = weights @ values
        return np.max(np.abs(estimate - exact) / np.sqrt(weights**2 @ (values - exact) ** 2))

    error = special.logsumexp(log_weights) - np.log(len(weights)) - problem.log_evidence
    scores = [abs(error) / stats.sem(weights * len(weights))]
    scores += [score(parameters[name], mean) for name, mean in problem.means.items()]
    if problem.shares:
        modes = problem.mode_of(np, **parameters)[:, None] == np.arange(len(problem.shares))
        scores.append(score(modes * 1.0, np.array(problem.shares)))
    return effective_count(log_weights), float(error), float(max(scores))
