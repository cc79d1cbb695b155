"""Does yarn break less often as a loom's tension rises? An ordered hypothesis.

The data are the warp breaks on 54 looms (Tippett 1950, Technological Applications of Statistics,
page 106), from R's `warpbreaks`, with its two kinds of wool pooled.
"""

import numpy as np
from scipy import stats

import integrand as ig

breaks = np.array(
    [
        [26, 30, 54, 25, 70, 52, 51, 26, 67, 27, 14, 29, 19, 29, 31, 41, 20, 44],  # low tension
        [18, 21, 29, 17, 12, 18, 35, 30, 36, 42, 26, 19, 16, 39, 28, 21, 39, 29],  # medium
        [36, 21, 24, 18, 10, 43, 28, 15, 26, 20, 21, 24, 17, 13, 15, 15, 16, 28],  # high
    ]
)


def log_likelihood(level, shift, spread):
    median = np.exp(level[:, None] + shift)[..., None]
    return stats.lognorm.logpdf(breaks, spread[:, None, None], scale=median).sum((1, 2))


priors = {
    "level": stats.norm(3, 1),
    "shift": stats.norm(np.zeros(3), 0.5),
    "spread": stats.halfnorm(0, 1),
}
model = ig.Model(log_likelihood, priors, vectorized=True)
free, equal = ig.fit(model, rng=0), ig.fit(model.fix(shift=0), rng=1)
falling = free.restrict(lambda shift: np.diff(shift) < 0, vectorized=True)
table = ig.compare({"falling": falling, "any order": free, "equal": equal})
print(table, end="\n\n")

# A referee thinks that the shifts must be smaller. Neither step has called the likelihood again.
modest = falling.with_priors({"shift": stats.norm(np.zeros(3), 0.25)})
print("New likelihood calls:", falling.calls + modest.calls)
print(ig.compare({"falling": modest, "equal": equal}))
