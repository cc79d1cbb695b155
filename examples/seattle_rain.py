"""Do wet days in Seattle come in spells, beyond what the seasons explain?

seattle_rain.csv holds the daily precipitation in millimetres from 2012 to 2015. The records are
NOAA's and in the public domain. They are taken from `seattle-weather.csv` in Vega's datasets.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import stats

import integrand as ig

days = pd.read_csv(Path(__file__).with_name("seattle_rain.csv"), parse_dates=["date"])
wet = days["precipitation"].to_numpy() > 0
angle = 2 * np.pi * days["date"].dt.day_of_year.to_numpy() / 365.25
seasons = np.column_stack([np.ones(len(days)), np.cos(angle), np.sin(angle)])


def log_likelihood(beta, spell):
    log_odds = seasons @ beta + spell
    return jnp.sum(wet * log_odds - jnp.logaddexp(0, log_odds))


def log_prior(spell, sigma, rho):
    return ig.ar1_logpdf(spell, sigma, rho)


coefficients = {"beta": stats.norm(np.zeros(3), 2)}
hyperparameters = coefficients | {"sigma": stats.lognorm(0.25, scale=2), "rho": stats.uniform(0, 1)}
full = ig.from_jax(
    log_likelihood, hyperparameters | {"spell": ig.real(len(days))}, log_prior=log_prior
)
model = ig.marginalize(full, "spell")

spells = ig.fit(model, tolerance=0.1, rng=0)
print(spells, end="\n\n")

independent = ig.fit(ig.from_jax(lambda beta: log_likelihood(beta, 0.0), coefficients), rng=0)
print(ig.compare({"spells": spells, "seasons alone": independent}), end="\n\n")

print("The days deepest in a wet spell, on the scale of log odds:")
table = spells.latent_summary().set_index(days["date"])
print(table.nlargest(3, "mean")[["mean", "sd", "2.5%", "97.5%"]].round(1))
