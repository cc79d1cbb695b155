"""Turn what a user declared for a parameter into a `Parameter`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from integrand.errors import ModelError
from integrand.model import multivariate
from integrand.model.continuous import Law, Univariate, from_frozen
from integrand.model.parameter import Bare, Parameter
from integrand.model.supports import Box, Support
from integrand.model.univariate import Normal, Uniform

# SciPy does not export the classes of its frozen multivariate distributions.
MULTIVARIATE: dict[str, Callable[[Any], Parameter]] = {
    "multivariate_normal_frozen": multivariate.MultivariateNormal,
    "multivariate_t_frozen": multivariate.MultivariateT,
    "dirichlet_frozen": multivariate.Dirichlet,
    "wishart_frozen": partial(multivariate.Wishart, inverse=False),
    "invwishart_frozen": partial(multivariate.Wishart, inverse=True),
}


def as_parameter(name: str, declared: Any) -> Parameter:
    """The parameter for a prior or a bare support, or a `ModelError` that says what is wrong."""
    if isinstance(declared, Parameter):
        return declared
    if isinstance(declared, Support):
        return Bare(declared)
    lineage = [kind.__name__ for kind in type(declared).__mro__]
    family = getattr(declared, "dist", declared)
    if isinstance(family, stats.rv_discrete) or "DiscreteDistribution" in lineage:
        raise ModelError(
            f"The prior of {name!r} is discrete. Sum that parameter out in the likelihood, or fit "
            "one model for each of its values and compare them."
        )
    if lineage[0] in MULTIVARIATE:
        try:
            return MULTIVARIATE[lineage[0]](declared)
        except np.linalg.LinAlgError:
            raise ModelError(f"The prior of {name!r} has a singular matrix.") from None
    if callable(declared):
        raise ModelError(
            f"The prior of {name!r} is unfrozen. Call it with its arguments, as in "
            "stats.norm(0, 1) or integrand.real()."
        )
    if isinstance(family, stats.rv_continuous) or hasattr(declared, "iccdf"):
        parameter = _univariate(name, declared)
        parameter.declaration = declared
        return parameter
    raise ModelError(
        f"{name!r} is declared as {declared!r}, which is not a supported prior. Give a continuous "
        "SciPy distribution, or a bare support such as integrand.real() with log_prior. To hold a "
        "parameter constant, use model.fix."
    )


def _univariate(name: str, prior: Any) -> Parameter:
    family = type(getattr(prior, "dist", prior))
    if family is type(stats.vonmises):  # SciPy repeats this density along the whole line.
        prior = stats.vonmises_line(*prior.args, **prior.kwds)
    with np.errstate(all="ignore"):
        low, high = np.broadcast_arrays(*prior.support())
        if low.size == 0 or not np.all(low < high):
            raise ModelError(
                f"The prior of {name!r} has invalid arguments, such as a scale that is not "
                "positive and finite."
            )
        support = Box(low, high, low.shape)
        if family in (type(stats.norm), stats.Normal):
            return Normal(prior.mean(), prior.std() if hasattr(prior, "std") else prior.sigma)
    if family in (type(stats.uniform), stats.Uniform):
        return Uniform(support)
    if hasattr(prior, "iccdf"):
        return Univariate(
            Law(prior.icdf, prior.iccdf, prior.cdf, prior.ccdf, prior.logpdf), support
        )
    return from_frozen(prior)


def as_plain(prior: Parameter) -> dict[str, Any] | None:
    """A prior as the name and the arguments of a SciPy family, or None if it has no such form."""
    frozen: Any = prior.declaration
    if frozen is None:
        return None
    if isinstance(prior, Normal):
        return _plain("norm", (prior.mean, prior.sd), {})
    if isinstance(prior, Uniform):
        return _plain("uniform", (prior.support.low, prior.width), {})
    if not hasattr(frozen, "dist") or type(vars(stats).get(frozen.dist.name)) is not type(
        frozen.dist
    ):
        return None
    return _plain(frozen.dist.name, frozen.args, frozen.kwds)


def _plain(family: str, args: Sequence[Any], kwds: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "family": family,
        "args": [np.asarray(value, float)[()] for value in args],
        "kwds": {key: np.asarray(value, float)[()] for key, value in kwds.items()},
    }


def from_plain(name: str, plain: Mapping[str, Any]) -> Callable[[], Parameter]:
    """What builds the prior of `as_plain`. A file can name nothing but a continuous family."""
    if not isinstance(family := vars(stats).get(plain["family"]), stats.rv_continuous):
        raise ModelError(f"The prior of {name!r} is of the unknown family {plain['family']!r}.")
    return partial(_built, name, family, *plain["args"], **plain["kwds"])


def _built(name: str, family: Any, /, *args: Any, **kwds: Any) -> Parameter:
    return as_parameter(name, family(*args, **kwds))
