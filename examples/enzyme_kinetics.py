"""Does puromycin change an enzyme's top rate, its affinity, or both? An average over four models.

The data are reaction rates of galactosyltransferase (Treloar 1974, as given by Bates and Watts
1988, Nonlinear Regression Analysis and Its Applications), from R's `Puromycin`.
"""

import numpy as np
from scipy import stats

import integrand as ig

# Substrate in parts per million, and counts per minute per minute. The treated runs come first.
substrate = np.tile(np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.10], 2), 2)[:-1]
rate = np.concatenate(
    [
        [76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200],
        [67, 51, 84, 86, 98, 115, 131, 124, 144, 158, 160],
    ]
)
treated = np.arange(len(rate)) < 12


def log_likelihood(top, half, top_change, half_change, noise):
    """Michaelis and Menten's curve. Each change is the log of a ratio, treated to untreated."""
    top = top[:, None] * np.exp(np.outer(top_change, treated))
    half = half[:, None] * np.exp(np.outer(half_change, treated))
    return stats.norm.logpdf(rate, top * substrate / (half + substrate), noise[:, None]).sum(-1)


priors = {
    "top": stats.lognorm(1, scale=150),
    "half": stats.lognorm(1.5, scale=0.1),
    "top_change": stats.norm(0, 0.5),
    "half_change": stats.norm(0, 0.5),
    "noise": stats.halfnorm(0, 30),
}
both = ig.Model(log_likelihood, priors, vectorized=True)
models = {
    "both": both,
    "top rate": both.fix(half_change=0),
    "affinity": both.fix(top_change=0),
    "neither": both.fix(top_change=0, half_change=0),
}
mixed = ig.average({name: ig.fit(m, rng=seed) for seed, (name, m) in enumerate(models.items())})
print(mixed.table, end="\n\n")
print("Ratio of top rates:", mixed.expect(lambda top_change: np.exp(top_change)))
print("Chance that the affinity changes:", mixed.expect(lambda half_change: half_change != 0))
