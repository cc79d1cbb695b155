"""python -m benchmarks.adapters [speed] [agreement] [model ...]

Each timing has a new process, with the libraries already imported. The compilers' caches start
empty, and are shared by the models.
"""

import logging
import os
import sys
import tempfile
import warnings
from functools import partial

CACHE = tempfile.TemporaryDirectory()
os.environ |= {"PYTENSOR_FLAGS": f"base_compiledir={CACHE.name}", "NUMBA_CACHE_DIR": CACHE.name}

import arviz as az  # noqa: E402
import numpy as np  # noqa: E402

import integrand as ig  # noqa: E402
from benchmarks.adapters import gallery, peers  # noqa: E402
from benchmarks.adapters.processes import in_new_process, timed  # noqa: E402
from integrand.adapters.draws import as_chains  # noqa: E402
from integrand.model.entries import join_entries  # noqa: E402

TIMED = gallery.PYMC[:5]
WARM_RUNS = 3


def with_integrand(model):
    imported, building = timed(lambda: ig.from_pymc(model))

    def run(seed):
        result = ig.fit(imported, rng=seed)
        return result.log_evidence.value, result.draws(peers.ESS, rng=seed)

    ((evidence, _), first), *later = (timed(partial(run, s)) for s in range(1 + WARM_RUNS))
    return building + first, np.mean([seconds for _, seconds in later]), evidence


def on_model(method, write):
    return method(write())


def speed(write):
    methods = with_integrand, peers.with_nutpie, peers.with_numpyro, peers.with_smc
    ours, nutpie, numpyro, smc = (in_new_process(on_model, method, write) for method in methods)
    for k, state in enumerate(["cold", "warm"]):
        times = "".join(f"{found[k]:11.2f}" for found in (ours, nutpie, numpyro, smc))
        ratios = f"{min(nutpie[k], numpyro[k]) / ours[k]:9.2f}{smc[k] / ours[k]:9.0f}"
        print(f"{write.__name__:19}{state}{times}{ratios}{smc[2] - ours[2]:10.2f}", flush=True)


def agreement(write):
    """The largest gap between two means or two standard deviations, in their combined errors."""
    source = write if write in gallery.NUMPYRO else write()
    model = ig.from_numpyro(source) if write in gallery.NUMPYRO else ig.from_pymc(source)
    try:
        result, seconds = timed(lambda: ig.fit(model, rng=0))
    except ig.UnreliableError as refusal:
        return f"{write.__name__:19}refused: {refusal}"
    chains = as_chains(model, peers.long_nuts_run(source))
    entries = join_entries({name: chain[0] for name, chain in chains.items()}).T
    gaps = []
    for draws, row in zip(entries, result.summary().itertuples(), strict=False):
        if draws.std() > 1e-12:
            squares = (draws - draws.mean()) ** 2 / (2 * draws.std())
            mean, sd = (x.std() / np.sqrt(az.ess(x[None], method="mean")) for x in (draws, squares))
            gaps.append((row.mean - draws.mean()) / np.hypot(row.mean_error, mean))
            gaps.append((row.sd - draws.std()) / np.hypot(row.sd_error, sd))
    figures = f"{len(gaps):8}{np.abs(gaps).max():8.1f}{result.calls:10,}{seconds:8.1f}"
    return f"{write.__name__:19}{figures}  {result.log_evidence}"


def main(words):
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    every = gallery.PYMC + gallery.BAMBI + gallery.NUMPYRO
    chosen = [write for write in every if write.__name__ in words] or every
    parts = {"speed", "agreement"} & set(words) or {"speed", "agreement"}
    if "speed" in parts:
        print("CPU seconds for 2,000 effective draws, and for an error of 0.01 in log Z")
        names = "".join(f"{name:>11}" for name in ["integrand", "nutpie", "NumPyro", "sample_smc"])
        print(f"{'':23}{names}{'NUTS/us':>9}{'SMC/us':>9}{'SMC miss':>10}", flush=True)
        for write in [write for write in chosen if write in TIMED]:
            speed(write)
    if "agreement" in parts:
        print(f"Against {peers.LONG_RUN:,} NUTS draws")
        print(f"{'':19}{'figures':>8}{'worst':>8}{'calls':>10}{'seconds':>8}  log Z", flush=True)
        for write in chosen:
            print(in_new_process(agreement, write), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
