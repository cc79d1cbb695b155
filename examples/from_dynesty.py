"""Is there a line in this spectrum? The functions are those that dynesty would take."""

import numpy as np

import integrand as ig

NOISE = 0.2
wavelength = np.linspace(0, 10, 100)


def spectrum(continuum, height, centre):
    return continuum + height * np.exp(-((wavelength - centre) ** 2) / 0.5)


flux = np.random.default_rng(0).normal(spectrum(1.0, 0.6, 4.2), NOISE)


def prior_transform(u):
    return u * [2.0, 2.0, 10.0]


def log_likelihood(x):
    return -0.5 * np.sum(((flux - spectrum(*x)) / NOISE) ** 2 + np.log(2 * np.pi * NOISE**2))


model = ig.from_prior_transform(log_likelihood, prior_transform, ["continuum", "height", "centre"])
line = ig.fit(model, rng=0)
print(line)
print(ig.compare({"line": line, "flat": ig.fit(model.fix(height=0, centre=0), rng=0)}))
