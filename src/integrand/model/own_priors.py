"""The priors that stand apart from the rest of a model, and how two of them compare."""

from __future__ import annotations

import numpy as np

from integrand.model.model import Model
from integrand.model.parameter import Parameter
from integrand.model.stored import StoredModel
from integrand.model.supports import Box
from integrand.records import Array

# These find a dependence that shows over 2% of the prior, all but once in 170 times.
PROBES = 256
# Standard coordinates at which two priors are compared: the bulk finely, and the far tails.
FAR = np.geomspace(8, 128, 9)
SCORES = np.concatenate([-FAR, np.linspace(-8, 8, 801), FAR])


def own_priors(model: Model) -> dict[str, Parameter]:
    """The priors that are their parameters' marginals, whatever the rest of the prior is.

    Another prior in the place of one of these leaves the whole prior's integral as it was.
    """
    if isinstance(model, StoredModel):
        return model.priors
    known = model.normalisation
    if model.prior_is_conditioned or (known is not None and known.constrained):
        return {}
    form = model.declared()
    priors = {name: p for name, p in form.parameters.items() if p.has_prior}
    if form.prior is None or known is not None or not priors:
        return priors
    space, rng = form.space(), np.random.default_rng(0)
    first, second = map(space.values, rng.standard_normal((2, PROBES, space.dim)))
    with np.errstate(all="ignore"):
        usual = form.prior(first, PROBES)
        return {
            name: prior
            for name, prior in priors.items()
            if np.isfinite(usual).any()
            and np.array_equal(form.prior(first | {name: second[name]}, PROBES), usual, True)
        }


def is_comparable(prior: Parameter) -> bool:
    """Whether `log_ratios` and `largest_log_ratio` can take this prior."""
    return prior.has_prior and prior.is_elementwise and not getattr(prior, "is_periodic", False)


def log_ratios(new: Parameter, old: Parameter, x: Array) -> Array:
    """The log of one prior over another, for each entry (n, size), or -inf if both are zero."""
    above, below = _log_density(new, x), _log_density(old, x)
    return np.where(above > -np.inf, np.where(above == below, 0.0, above - below), -np.inf)


def largest_log_ratio(new: Parameter, old: Parameter) -> float:
    """The log of the most that one prior exceeds another, anywhere. It may be huge or infinite."""
    scores = np.tile(SCORES[:, None], new.support.size)
    x = np.concatenate([prior.transform(scores)[0] for prior in (new, old)])
    return float(log_ratios(new, old, x).max(0).sum())


def _log_density(prior: Parameter, x: Array) -> Array:
    box = prior.support
    assert isinstance(box, Box)
    is_inside = ((box.low < x) & (x < box.high)).reshape(len(x), -1)
    return np.where(is_inside, prior.log_prior(x), -np.inf)
