"""The peers, at their default settings.

Each takes a problem, a function to which it reports how many points it evaluates, and a seed. It
returns the log evidence, its error and the effective sample size. All but PyMC get the NumPy
likelihood, in batches where they take them. A problem with a `log_prior` has no peer.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np
from scipy import special, stats

from integrand.numerics.weights import effective_size

from ..problems.common import Problem

Count = Callable[[int], None]

# PyMC runs one chain a core by default. Two are too few to give an error.
SMC_CHAINS = 4
# UltraNest refuses a log likelihood that is not finite.
ULTRANEST_FLOOR = -1e100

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

    def __init__(self, problem: Problem, count: Count):
        self.problem, self.count, self.blocks, start = problem, count, [], 0
        for name, prior in problem.priors.items():
            shape = np.shape(prior.median())
            where = slice(start, start + shape[0]) if shape else start
            start += shape[0] if shape else 1
            shapes, loc, scale = _arguments(prior)
            quantile = STANDARD_QUANTILE.get(prior.dist.name, prior.dist.ppf)
            self.blocks.append((name, where, quantile, shapes, loc, scale))
        self.dim = max(start, 2)

    def __call__(self, u):
        self.count(u.size // self.dim)
        values = {
            name: np.asarray(loc + scale * quantile(u[..., where], *shapes))
            for name, where, quantile, shapes, loc, scale in self.blocks
        }
        return self.problem.log_likelihood(np, **values)


def _arguments(prior):
    """The shapes, location and scale of a frozen distribution."""
    return prior.dist._parse_args(*prior.args, **prior.kwds)


def nautilus(problem, count, seed):
    from nautilus import Sampler

    cube = Cube(problem, count)
    sampler = Sampler(lambda u: u, cube, n_dim=cube.dim, vectorized=True, seed=seed)
    sampler.run()
    # nautilus reports no error. Its FAQ advises this one.
    return sampler.log_z, sampler.n_eff**-0.5, sampler.n_eff


def dynesty(problem, count, seed):
    from dynesty import NestedSampler

    cube = Cube(problem, count)
    sampler = NestedSampler(cube, lambda u: u, cube.dim, rstate=np.random.default_rng(seed))
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1], sampler.n_effective


def ultranest(problem, count, seed):
    from ultranest import ReactiveNestedSampler

    sys.modules["mpi4py"] = None  # It would start MPI, which one process has no use for.
    np.random.seed(seed)  # noqa: NPY002 (UltraNest draws from the global state)
    cube = Cube(problem, count)
    names = [f"u{axis}" for axis in range(cube.dim)]
    sampler = ReactiveNestedSampler(
        names, lambda u: np.maximum(cube(u), ULTRANEST_FLOOR), vectorized=True
    )
    found = sampler.run(show_status=False, viz_callback=False)
    return found["logz"], found["logzerr"], found["ess"]


def pocomc(problem, count, seed):
    from pocomc import Prior, Sampler

    cube = Cube(problem, count)
    sampler = Sampler(Prior([stats.uniform()] * cube.dim), cube, vectorize=True, random_state=seed)
    sampler.run(progress=False)
    weights = sampler.posterior(trim_importance_weights=False)[1]
    return *sampler.evidence(), effective_size(weights)


def pymc_model(problem):
    """The problem with PyMC's own priors, and a likelihood that PyTensor compiles."""
    import pymc as pm
    import pytensor.tensor as pt

    families = {
        "uniform": lambda loc, scale: (pm.Uniform, loc, loc + scale),
        "norm": lambda loc, scale: (pm.Normal, loc, scale),
        "halfnorm": lambda loc, scale: (pm.HalfNormal, scale),
        "cauchy": lambda loc, scale: (pm.Cauchy, loc, scale),
        "halfcauchy": lambda loc, scale: (pm.HalfCauchy, scale),
        "expon": lambda loc, scale: (pm.Exponential, 1 / scale),
        "laplace": lambda loc, scale: (pm.Laplace, loc, scale),
        "gamma": lambda loc, scale, a: (pm.Gamma, a, 1 / scale),
    }
    with pm.Model() as model:
        values = {}
        for name, prior in problem.priors.items():
            shapes, loc, scale = _arguments(prior)
            family, *arguments = families[prior.dist.name](loc, scale, *shapes)
            values[name] = family(name, *arguments, shape=np.shape(prior.median()))
        pm.Potential("likelihood", problem.log_likelihood(pt, **values))
    return model


def smc(problem, count, seed):
    import arviz
    import pymc as pm

    class CountingKernel(pm.smc.kernels.IMH):
        def set_rng(self, rng):
            # Each chain starts here, by copying the compiled function, which takes one point.
            compiled = vars(self).setdefault("compiled", self.likelihood_logp_func)

            def counted(point):
                count(1)
                return compiled(point)

            self.likelihood_logp_func = compiled
            super().set_rng(rng)
            self.likelihood_logp_func = counted

    trace = pm.sample_smc(
        kernel=CountingKernel,
        model=pymc_model(problem),
        chains=SMC_CHAINS,
        cores=1,
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
        return_inferencedata=False,
    )
    each = np.array([stages[-1] for stages in trace.report.log_marginal_likelihood], float)
    # Resampling leaves a particle's copies side by side, where they count as autocorrelation.
    draws = {name: np.array(trace.get_values(name, combine=False)) for name in problem.priors}
    sizes = np.concatenate([np.ravel(size) for size in arviz.ess(draws).values()])
    value = special.logsumexp(each, b=1 / SMC_CHAINS)
    return value, stats.sem(each), np.median(sizes)


PEERS = {peer.__name__: peer for peer in (nautilus, dynesty, ultranest, pocomc, smc)}
# These are loaded before the clock starts. PyTorch loads its compiler at an optimiser's first step.
IMPORTS = {
    "nautilus": ["nautilus"],
    "dynesty": ["dynesty"],
    "ultranest": ["ultranest"],
    "pocomc": ["pocomc", "torch._dynamo"],
    "smc": ["pymc"],
}
