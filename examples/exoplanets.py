"""How many planets does a star's radial velocity show? It takes about five minutes.

This is the first data set of the EPRV3 evidence challenge (Nelson et al. 2020, AJ 159, 73), with
its model and broad priors. The simulated data are from github.com/EPRV3EvidenceChallenge/Inputs,
under the MIT licence, copyright 2017 EPRV3EvidenceChallenge.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

import integrand as ig

DAYS, VELOCITY, ERROR = np.loadtxt(Path(__file__).with_name("radial_velocities.txt")).T
DAYS -= DAYS.mean()
LAG = DAYS[:, None] - DAYS
ACTIVITY = 3 * np.exp(-2 * np.sin(np.pi * LAG / 20) ** 2 - (LAG / 50) ** 2 / 2)
# Jitter adds to every eigenvalue of the noise alike, so one decomposition serves all points.
VARIANCES, AXES = np.linalg.eigh(ACTIVITY + np.diag(ERROR**2))

# The lowest and highest base-10 log evidence among the challenge's sampling-based entries.
PUBLISHED = [(-212.405, -211.787), (-194.280, -192.952), (-175.753, -172.569), (-181.757, -172.705)]
TOLERANCES = [0.01, 0.01, 0.02, 0.05]


def unit_orbits(period, eccentricity, phase):
    """The velocities on each day for a periastron of zero and of a quarter turn."""
    e = eccentricity[..., None]
    mean = (2 * np.pi * DAYS / period[..., None] + phase[..., None]) % (2 * np.pi)
    angle = mean + 0.85 * e * np.sign(np.pi - mean)
    for _ in range(4):  # Halley's iteration for the eccentric anomaly
        pull, distance = e * np.sin(angle), 1 - e * np.cos(angle)
        miss = angle - pull - mean
        angle -= 2 * miss * distance / (2 * distance**2 - miss * pull)
    cosine, root = np.cos(angle), np.sqrt(1 - e**2)
    scale = root / (1 - e * cosine)
    return scale * root * cosine, -scale * np.sin(angle)


def model(count, velocity=VELOCITY):
    def log_likelihood(offset, jitter, **planets):
        residual = velocity - offset[:, None]
        if count:
            first, second = unit_orbits(
                planets["period"], planets["eccentricity"], planets["phase"]
            )
            size, turn = planets["amplitude"][..., None], planets["periastron"][..., None]
            residual -= (size * np.cos(turn) * first + size * np.sin(turn) * second).sum(1)
        variances = VARIANCES + jitter[:, None] ** 2
        return -((residual @ AXES) ** 2 / variances + np.log(2 * np.pi * variances)).sum(1) / 2

    priors = {"offset": stats.uniform(-1000, 2000), "jitter": stats.loguniform(1, 100, loc=-1)}
    if count:
        each, scale = np.ones(count), 0.2 * np.sqrt(2)
        priors["period"] = stats.loguniform(1.25 * each, 10_000)
        priors["amplitude"] = stats.loguniform(each, 1000, loc=-1)
        # A Rayleigh distribution of width 0.2, cut off at one.
        priors["eccentricity"] = stats.truncweibull_min(2 * each, 0, 1 / scale, scale=scale)
        priors["periastron"] = priors["phase"] = stats.uniform(0 * each, 2 * np.pi)
    return ig.Model(log_likelihood, priors, vectorized=True)


def plot(log_evidences, is_checked, path):
    import matplotlib.pyplot as plt

    counts, (low, high) = np.arange(len(PUBLISHED)), np.transpose(PUBLISHED)
    found, is_checked = np.divide(log_evidences, np.log(10)), np.array(is_checked)
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    for axes, shown in zip(panels, (counts >= 0, counts >= 2), strict=True):
        axes.vlines(counts[shown], low[shown], high[shown], "0.75", lw=12, label="published range")
        good, bad = shown & is_checked, shown & ~is_checked
        axes.plot(counts[good], found[good], "o", label="fit")
        if bad.any():
            axes.plot(counts[bad], found[bad], "C3x", label="fit, refused")
        axes.set(xticks=counts[shown], xlabel="planets", xmargin=0.3)
    panels[0].set_ylabel("base-10 log evidence")
    panels[0].legend()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    evidences = []
    for count, tolerance in enumerate(TOLERANCES):
        try:
            evidences.append(ig.fit(model(count), tolerance=tolerance, rng=0).log_evidence)
            print(f"{count} planets: {evidences[-1]}")
        except ig.UnreliableError as refusal:
            evidences.append(refusal.result.log_integral)
            print(f"{count} planets: {refusal}")
    plot(
        [evidence.value for evidence in evidences],
        [np.isfinite(evidence.error) for evidence in evidences],
        sys.argv[1] if len(sys.argv) > 1 else "exoplanets.png",
    )
