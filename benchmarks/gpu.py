"""Time `fit` beside NumPyro's NUTS on a logistic regression with a million rows, on one GPU.

    python -m benchmarks.gpu                 # needs JAX with a GPU, and NumPyro
    python -m benchmarks.gpu --rows 20000    # small enough for a CPU

Each run has a fresh process, and its time includes compiling and moving the data. NUTS gives no
evidence. It is not charged for effective draws beyond 2,000, nor for any that it lacks.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
from scipy import special, stats

import integrand as ig

COLUMNS, WANTED_ESS = 100, 2000
# Chains, which run as one batch, then each one's warm-up and draws, and whether in float64.
NUTS_RUNS = {
    "nuts": (1, 1000, 1000, True),
    "nuts, 4 chains": (4, 500, 250, True),
    "nuts, 16 short chains": (16, 200, 100, True),
    "nuts, float32": (1, 1000, 1000, False),
}


def data(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, COLUMNS))
    return x, 1.0 * (rng.random(rows) < special.expit(x @ rng.normal(0, 0.15, COLUMNS)))


def run_fit(x: np.ndarray, y: np.ndarray) -> dict:
    import jax.numpy as jnp

    def log_likelihood(beta):
        logits = jnp.dot(x, beta)
        return jnp.sum(y * logits - jnp.logaddexp(0.0, logits))

    started = time.perf_counter()
    model = ig.from_jax(log_likelihood, {"beta": stats.norm(np.zeros(COLUMNS), 1)})
    return describe(ig.fit(model, rng=0, progress=False), time.perf_counter() - started)


def regression(x, y):
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions

    beta = numpyro.sample("beta", distributions.Normal(jnp.zeros(COLUMNS), 1))
    numpyro.sample("y", distributions.Bernoulli(logits=jnp.dot(x, beta)), obs=y)


def run_fit_from_numpyro(x: np.ndarray, y: np.ndarray) -> dict:
    import numpyro  # noqa: F401 (no run pays for its imports)

    started = time.perf_counter()
    result = ig.fit(ig.from_numpyro(regression, (x, y)), rng=0, progress=False)
    return describe(result, time.perf_counter() - started)


def describe(result: ig.Result, seconds: float) -> dict:
    evidence, mean = result.log_evidence, result.expect("beta")
    figures = {"log_evidence": evidence.value, "error": evidence.error, "ess": result.ess}
    return {"seconds": seconds, "calls": result.calls, **figures, "mean": mean.value.tolist()}


def run_nuts(chains: int, warmup: int, draws: int, is_double: bool, x, y) -> dict:
    import jax
    from numpyro import diagnostics, infer

    jax.config.update("jax_enable_x64", is_double)
    started = time.perf_counter()
    mcmc = infer.MCMC(
        infer.NUTS(regression),
        num_warmup=warmup,
        num_samples=draws,
        num_chains=chains,
        chain_method="vectorized",
        progress_bar=False,
        jit_model_args=True,
    )
    on_device = jax.device_put((x, y))
    mcmc.run(jax.random.key(0), *on_device)
    beta = np.asarray(mcmc.get_samples(group_by_chain=True)["beta"], float)
    seconds, ess = time.perf_counter() - started, diagnostics.effective_sample_size(beta).min()
    # Draws are no dearer than warm-up steps. So this never charges NUTS more than it would take.
    surplus = max(1 - WANTED_ESS / ess, 0) * draws / (warmup + draws)
    return {"seconds": seconds * (1 - surplus), "ess": ess, "mean": beta.mean((0, 1)).tolist()}


RUNS = {"fit": run_fit, "fit, from NumPyro": run_fit_from_numpyro}
RUNS |= {name: partial(run_nuts, *settings) for name, settings in NUTS_RUNS.items()}


def in_fresh_process(name: str, rows: int, cap: float) -> dict | None:
    on_cpu = name.endswith(" on the CPU")
    own = ["--child", name.removesuffix(" on the CPU"), "--rows", str(rows)]
    try:
        output = subprocess.check_output(
            [sys.executable, "-m", "benchmarks.gpu", *own],
            env=os.environ | ({"JAX_PLATFORMS": "cpu"} if on_cpu else {}),
            timeout=cap,
        )
    except subprocess.TimeoutExpired:
        return None
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cap", type=float, default=1800, help="seconds for each run")
    parser.add_argument("--runs", nargs="+", default=[*RUNS, "fit on the CPU"])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        import jax

        device, (x, y) = jax.devices()[0].device_kind, data(options.rows)
        print(json.dumps({"device": device, **RUNS[options.child](x, y)}))
        return
    first = None
    for name in options.runs:
        if (row := in_fresh_process(name, options.rows, options.cap)) is None:
            print(f"{name:24}unfinished after {options.cap:.0f} s", flush=True)
            continue
        first = first or row
        gap = np.abs(np.subtract(row["mean"], first["mean"])).max()
        line = f"{name:24}{row['seconds']:7.1f} s {row['seconds'] / first['seconds']:5.1f}x"
        line += f"  ESS {row['ess']:5.0f}  means within {gap:.0e}  on {row['device']}"
        if "calls" in row:
            line += f"  log Z {row['log_evidence']:.4f} ± {row['error']:.4f}, {row['calls']} calls"
        print(line, flush=True)


if __name__ == "__main__":
    main()
