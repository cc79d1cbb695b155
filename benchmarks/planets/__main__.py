"""Run `fit` on the challenge over several seeds, beside the independent calculation.

python -m benchmarks.planets --planets 1 2 --seeds 10
python -m benchmarks.planets --planets 1 2 --simulate 3   # another star, with two new planets
"""

from __future__ import annotations

import argparse
import time

import numpy as np

import integrand as ig
from examples.exoplanets import AXES, TOLERANCES, VARIANCES, VELOCITY, model, unit_orbits

from . import reference


def simulated(seed: int) -> np.ndarray:
    """Velocities on the same days, from two planets that may be too faint to see."""
    rng = np.random.default_rng(seed)
    period, size = np.exp(rng.uniform(np.log([[5], [0.5]]), np.log([[300], [3]]), (2, 2)))
    phase, turn = rng.uniform(0, 2 * np.pi, (2, 2))
    first, second = unit_orbits(period, np.minimum(rng.rayleigh(0.2, 2), 0.7), phase)
    noise = AXES @ rng.normal(0, np.sqrt(VARIANCES + 0.6**2))
    return size * np.cos(turn) @ first + size * np.sin(turn) @ second + noise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--planets", type=int, nargs="+", choices=[1, 2, 3], default=[1, 2, 3])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=400_000, help="for the other calculation")
    parser.add_argument("--simulate", type=int, help="a seed for new data")
    options = parser.parse_args()
    velocity = VELOCITY if options.simulate is None else simulated(options.simulate)
    for count in options.planets:
        value, error, _ = reference.log_evidence(
            velocity, count, options.draws, np.random.default_rng(0)
        )
        print(f"{count} planets: {value:.3f} +- {error:.3f} by the independent calculation")
        for seed in range(options.seeds):
            started = time.process_time()
            try:
                result = ig.fit(model(count, velocity), tolerance=TOLERANCES[count], rng=seed)
                text = f"{result.log_evidence:.3f}, {result.calls:,} calls"
            except ig.UnreliableError as refusal:
                text = f"refused. {refusal}"
            print(f"  seed {seed}: {text}, {time.process_time() - started:.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
