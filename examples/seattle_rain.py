"""Does Seattle have wet and dry spells that last for weeks, beyond what the seasons explain?

seattle_rain.csv holds the daily precipitation in millimetres from 2012 to 2015. The records are
NOAA's and in the public domain. They are taken from `seattle-weather.csv` in Vega's datasets.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import special, stats

import integrand as ig

days = pd.read_csv(Path(__file__).with_name("seattle_rain.csv"), parse_dates=["date"])
weeks = (days.set_index("date")["precipitation"] > 0).resample("W").agg(["sum", "count"])
wet, length = weeks.to_numpy().T
angle = 2 * np.pi * weeks.index.day_of_year.to_numpy() / 365.25
seasons = np.column_stack([np.ones(len(weeks)), np.cos(angle), np.sin(angle)])
log_orders = np.log(special.comb(length, wet)).sum()


def log_likelihood(beta, spell):
    log_odds = seasons @ beta + spell
    return jnp.sum(wet * log_odds - length * jnp.logaddexp(0, log_odds)) + log_orders


def log_prior(spell, sigma, rho):
    return ig.ar1_logpdf(spell, sigma, rho)


coefficients = {"beta": stats.norm(np.zeros(3), 2)}
hyperparameters = coefficients | {"sigma": stats.halfnorm(0, 2), "rho": stats.uniform(-1, 2)}
full = ig.from_jax(
    log_likelihood, hyperparameters | {"spell": ig.real(len(weeks))}, log_prior=log_prior
)
model = ig.marginalize(full, "spell")

spells = ig.fit(model, rng=0)
print(spells, end="\n\n")

independent = ig.fit(model.fix(rho=0), rng=0)
print(ig.compare({"lasting spells": spells, "independent weeks": independent}), end="\n\n")

print("The weeks that were wettest for their season, on the scale of log odds:")
table = spells.latent_summary().set_index(weeks.index)
print(table.nlargest(3, "mean")[["mean", "sd", "2.5%", "97.5%"]].round(1))
