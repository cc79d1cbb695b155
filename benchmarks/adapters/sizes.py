"""Four families of model at any size, each written for JAX, NumPyro and PyMC."""

from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import jax.scipy.stats as jstats
import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
from scipy import special, stats

import integrand as ig


@dataclass
class Case:
    """A regression with standard normal priors.

    `choices` is logistic, `counts` is Poisson, and `lengths` is normal with an unknown scale. They
    have a dense design. `groups` is like `lengths`, with one mean for each group of rows.
    """

    family: str
    parameters: int
    rows: int

    def __post_init__(self):
        self.has_scale = self.family in ("lengths", "groups")
        self.width = self.parameters - self.has_scale

    def __str__(self):
        return f"{self.family}-{self.parameters}-{self.rows}"

    @cached_property
    def data(self):
        rng = np.random.default_rng(11)
        if self.family == "groups":
            x = rng.integers(self.width, size=self.rows)
        else:
            x = rng.normal(size=(self.rows, self.width)) / np.sqrt(self.width)
        line = self._line(x, rng.normal(size=self.width), np.dot)
        if self.has_scale:
            return x, rng.normal(line, 0.7)
        if self.family == "counts":
            return x, rng.poisson(np.exp(line))
        return x, rng.binomial(1, special.expit(line))

    def log_likelihood(self, beta, scale=None):
        x, y = self.data
        line = self._line(x, beta, jnp.dot)
        if self.has_scale:
            return jstats.norm.logpdf(y, line, scale).sum()
        if self.family == "counts":
            return jnp.sum(y * line - jnp.exp(line)) - special.gammaln(y + 1).sum()
        return jnp.sum(y * line - jnp.logaddexp(0, line))

    def jax(self):
        priors = {"beta": stats.norm(np.zeros(self.width))}
        if self.has_scale:
            return ig.from_jax(self.log_likelihood, priors | {"scale": stats.halfnorm()})
        return ig.from_jax(lambda beta: self.log_likelihood(beta), priors)

    def numpyro(self):
        def model(x, y):
            beta = numpyro.sample("beta", dist.Normal().expand([self.width]))
            line = self._line(x, beta, jnp.dot)
            if self.has_scale:
                law = dist.Normal(line, numpyro.sample("scale", dist.HalfNormal()))
            elif self.family == "counts":
                law = dist.Poisson(jnp.exp(line))
            else:
                law = dist.Bernoulli(logits=line)
            numpyro.sample("y", law, obs=y)

        return ig.from_numpyro(model, self.data)

    def pymc(self):
        x, y = self.data
        with pm.Model() as model:
            line = self._line(x, pm.Normal("beta", shape=self.width), pm.math.dot)
            if self.has_scale:
                pm.Normal("y", line, pm.HalfNormal("scale"), observed=y)
            elif self.family == "counts":
                pm.Poisson("y", pm.math.exp(line), observed=y)
            else:
                pm.Bernoulli("y", logit_p=line, observed=y)
        return ig.from_pymc(model)

    def _line(self, x, beta, dot):
        return beta[x] if self.family == "groups" else dot(x, beta)
