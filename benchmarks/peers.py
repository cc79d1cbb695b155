"""Run one peer at its default settings on one problem, and print one JSON row.

    python -m benchmarks.peers nautilus radiata [seed]

Needs the peer from PyPI: nautilus-sampler, dynesty or pocomc. Each peer gets the NumPy
likelihood, in batches where it takes them. `calls` counts points, not batches. A problem with a
`log_prior` has no unit cube, and so no peer.
"""

from __future__ import annotations

import json
import sys
import time

import numpy as np
from scipy import special, stats

from .harness import PROBLEMS
from .problems.common import Problem

# A frozen scipy.stats call costs about 60 microseconds, which would be unfair to scalar samplers.
STANDARD_QUANTILE = {
    "uniform": lambda u: u,
    "norm": special.ndtri,
    "halfnorm": lambda u: special.ndtri(0.5 + 0.5 * u),
    "cauchy": lambda u: np.tan(np.pi * (u - 0.5)),
    "halfcauchy": lambda u: np.tan(0.5 * np.pi * u),
    "expon": lambda u: -np.log1p(-u),
    "laplace": lambda u: -np.sign(u - 0.5) * np.log1p(-2 * np.abs(u - 0.5)),
    "gamma": lambda u, a: special.gammaincinv(a, u),
}


class Cube:
    """A problem as a function on the unit cube, padded to the two axes that some peers need."""

    def __init__(self, problem: Problem):
        self.problem, self.calls, self.blocks, start = problem, 0, [], 0
        for name, prior in problem.priors.items():
            shape = np.shape(prior.median())
            where = slice(start, start + shape[0]) if shape else start
            start += shape[0] if shape else 1
            shapes, loc, scale = prior.dist._parse_args(*prior.args, **prior.kwds)
            quantile = STANDARD_QUANTILE.get(prior.dist.name, prior.dist.ppf)
            self.blocks.append((name, where, quantile, shapes, loc, scale))
        self.dim = max(start, 2)

    def __call__(self, u):
        self.calls += u.size // self.dim
        values = {
            name: np.asarray(loc + scale * quantile(u[..., where], *shapes))
            for name, where, quantile, shapes, loc, scale in self.blocks
        }
        return self.problem.log_likelihood(np, **values)


def nautilus(cube, seed):
    from nautilus import Sampler

    sampler = Sampler(lambda u: u, cube, n_dim=cube.dim, vectorized=True, seed=seed)
    sampler.run()
    # nautilus reports no error. Its FAQ advises this one.
    return sampler.log_z, sampler.n_eff**-0.5


def dynesty(cube, seed):
    from dynesty import NestedSampler

    sampler = NestedSampler(cube, lambda u: u, cube.dim, rstate=np.random.default_rng(seed))
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def pocomc(cube, seed):
    from pocomc import Prior, Sampler

    sampler = Sampler(Prior([stats.uniform()] * cube.dim), cube, vectorize=True, random_state=seed)
    sampler.run(progress=False)
    return sampler.evidence()


PEERS = {peer.__name__: peer for peer in (nautilus, dynesty, pocomc)}

if __name__ == "__main__":
    peer, name, seed = sys.argv[1], sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0
    cube = Cube(PROBLEMS[name]())
    __import__(peer)
    started = time.process_time()
    with np.errstate(all="ignore"):
        value, error = PEERS[peer](cube, seed)
    row = {
        "peer": peer,
        "problem": name,
        "seed": seed,
        "miss": round(float(value - cube.problem.log_evidence), 4),
        "error": round(float(error), 4),
        "calls": cube.calls,
        "cpu_s": round(time.process_time() - started, 2),
    }
    print(json.dumps(row))
