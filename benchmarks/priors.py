"""How well evidences under other priors match closed forms: `python -m benchmarks.priors`."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from scipy import special, stats

import integrand as ig

SEEDS = 20
SCALES = np.geomspace(0.01, 100, 9)
SEEN, SD = 0.6, 0.4


def normal(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def one_mode(mu):
    return normal(SEEN, mu, SD).reshape(len(mu), -1).sum(1)


def two_modes(mu):
    return np.logaddexp(normal(mu, 0, 0.5), np.log(30) + normal(mu, 40, 1))


def uniform_evidence(reach):
    return np.log(np.diff(stats.norm.cdf([-reach, reach], SEEN, SD))[0] / (2 * reach))


def two_mode_evidence(reach):
    near, far = (np.diff(stats.norm.cdf([-reach, reach], *bump))[0] for bump in [(0, 0.5), (40, 1)])
    return np.log((near + 30 * far) / (2 * reach))


# A likelihood, a family of priors, and the log evidence.
CASES = {
    "Normal": (one_mode, lambda s: stats.norm(0, s), lambda s: normal(SEEN, 0, np.hypot(s, SD))),
    "Cauchy": (
        one_mode,
        lambda s: stats.cauchy(0, s),
        lambda s: np.log(special.voigt_profile(SEEN, SD, s)),
    ),
    "Five normals": (
        one_mode,
        lambda s: stats.norm(np.zeros(5), s),
        lambda s: 5 * normal(SEEN, 0, np.hypot(s, SD)),
    ),
    "Uniform": (
        one_mode,
        lambda s: stats.uniform(-s, 2 * s),
        uniform_evidence,
    ),
    "Uniform with a hidden mode": (
        two_modes,
        lambda s: stats.uniform(-s, 2 * s),
        two_mode_evidence,
    ),
}


def main() -> None:
    print("| Prior | Route | Answers | Within 2 errors | Worst, in errors | Largest miss | Calls |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    runs = [(name, 1) for name in CASES] + [("Normal", 100), ("Five normals", 100)]
    for name, start in runs:
        log_likelihood, prior, truth = CASES[name]
        rows = defaultdict(list)
        for seed in range(SEEDS):
            rng = np.random.default_rng(seed)
            model = ig.Model(log_likelihood, {"mu": prior(start)}, vectorized=True)
            first = ig.fit(model, rng=rng)
            for scale in SCALES[~np.isclose(SCALES, start)]:
                other = first.with_priors({"mu": prior(scale)}, rng=rng)
                miss = abs(other.log_evidence.value - truth(scale))
                route = "refit" if other.calls else "reweighted"
                rows[route].append((miss, miss / other.log_evidence.error, other.calls))
        for route, figures in sorted(rows.items(), reverse=True):
            miss, score, calls = np.transpose(figures)
            print(
                f"| {name}, from {start} | {route} | {len(miss)} | {np.mean(score < 2):.0%} "
                f"| {score.max():.1f} | {miss.max():.3f} | {np.median(calls):,.0f} |"
            )


if __name__ == "__main__":
    main()
