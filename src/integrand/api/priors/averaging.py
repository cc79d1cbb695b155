"""Expectations and predictions that do not depend on the choice of one model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from integrand.api.compare import by_name, compare
from integrand.api.options import require_count
from integrand.api.result import Result, quietly
from integrand.api.running import Seed
from integrand.errors import IntegrandError, OptionError
from integrand.records import Array, Estimate, Values

Function: TypeAlias = Callable[..., Any] | str
METHOD = "model averaging"


class Average:
    """What `average` returns. Its methods are those of `Result`, with the same options.

    A function sees a model's held values beside its parameters. Where the models' parameters
    differ, give a mapping from each model's name to its own function.

    Attributes
    ----------
    table
        What `compare` gives for these models.
    """

    def __init__(self, results: Mapping[Any, Result], table: Any) -> None:
        self.table, self._results = table, results
        rows = table.to_dict("index")
        self._weights, self._errors = np.transpose(
            [(rows[name]["probability"], rows[name]["log_evidence_error"]) for name in results]
        )

    @quietly
    def expect(self, h: Function | Mapping[Any, Function], **options: Any) -> Estimate:
        """The mean of a function over the models and their parameters."""
        parts = self._each(h, lambda result, own: result.expect(own, **options))
        weights, value, error = self._aligned(parts)
        mean = (weights * value).sum(0)
        return self._estimate(mean, weights * error, weights * (value - mean), parts)

    @quietly
    def log_predictive(
        self, log_density: Callable[..., Any] | Mapping[Any, Callable[..., Any]], **options: Any
    ) -> Estimate:
        """The log predictive density of new data, averaged over the models."""
        parts = self._each(log_density, lambda result, own: result.log_predictive(own, **options))
        weights, value, error = self._aligned(parts)
        total = special.logsumexp(value + np.log(weights), axis=0)
        shares = weights * np.exp(value - total)
        return self._estimate(
            total, np.where(value > -np.inf, shares * error, 0), shares - weights, parts
        )

    def predict(
        self,
        simulate: Callable[..., Any] | Mapping[Any, Callable[..., Any]] | None = None,
        n: int = 1000,
        rng: Seed = None,
        **options: Any,
    ) -> Array | Values:
        """Predictive draws, each from a model that is chosen by its probability."""
        require_count(n=n)
        generator = np.random.default_rng(rng)
        counts = generator.multinomial(n, self._weights).tolist()
        left = iter(counts)
        # A model that gets no draw makes one, so that a mistake shows whatever the seed.
        parts = self._each(
            simulate,
            lambda result, own: result.predict(own, max(next(left), 1), generator, **options),
        )
        order = generator.permutation(n)

        def mixed(arrays: Sequence[Array]) -> Array:
            self._require_alike([array.shape[1:] for array in arrays])
            return np.concatenate([a[:k] for a, k in zip(arrays, counts, strict=True)])[order]

        if simulate is not None:
            return mixed(parts)
        self._require_alike([sorted(part) for part in parts])
        return {name: mixed([part[name] for part in parts]) for name in parts[0]}

    def __repr__(self) -> str:
        pairs = zip(self._results, self._weights, strict=True)
        return f"<Average of {', '.join(f'{name!r} ({weight:.3g})' for name, weight in pairs)}>"

    def _each(self, function: Any, apply: Callable[[Result, Any], Any]) -> list[Any]:
        names, parts = list(self._results), []
        own = function if isinstance(function, Mapping) else dict.fromkeys(names, function)
        if set(own) != set(names):
            raise OptionError(f"The functions are for {list(own)}, but the models are {names}.")
        for name, result in self._results.items():
            try:
                parts.append(apply(result, own[name]))
            except IntegrandError as failure:
                failure.add_note(f"Raised by the model {name!r}, which may need its own function.")
                raise
        return parts

    def _require_alike(self, forms: list[Any]) -> None:
        if any(form != forms[0] for form in forms):
            found = dict(zip(self._results, forms, strict=True))
            raise OptionError(f"The models give different shapes or names: {found}.")

    def _aligned(self, parts: list[Estimate]) -> tuple[Array, Array, Array]:
        """The probabilities, values and errors, each with the models on its first axis."""
        self._require_alike([np.shape(part.value) for part in parts])
        value, error = np.array([p.value for p in parts]), np.array([p.error for p in parts])
        weights = self._weights.reshape(-1, *[1] * (value.ndim - 1))
        return weights, value, np.where(weights > 0, error, 0)

    def _estimate(self, value: Array, own: Array, slopes: Array, parts: list[Estimate]) -> Estimate:
        """`own` is each model's part of the error, and `slopes` are in its log evidence.

        A run's two errors come from one sample, so they are added as if fully correlated.
        """
        error = np.linalg.norm(own + (np.abs(slopes).T * self._errors).T, axis=0)
        checks = {
            f"{name}: {key}": check
            for name, part in zip(self._results, parts, strict=True)
            for key, check in part.diagnostics.items()
            if key != "tail" or (not check.passed and np.isinf(part.error).any())
        }
        value, error = (a if np.ndim(a) else float(a) for a in (value, error))  # type: ignore[assignment]
        return Estimate(value, error, parts[0].integral, METHOD, checks)


def average(
    results: Mapping[Any, Result] | Sequence[Result],
    *,
    prior: Mapping[Any, float] | Sequence[float] | None = None,
    shared: str | Collection[str] = (),
) -> Average:
    """Models mixed by their probabilities (Hoeting et al. 1999, Statistical Science 14, 382).

    The arguments are those of `compare`. Each mean's error includes that of the probabilities.
    """
    named = by_name(results)
    return Average(named, compare(named, prior=prior, shared=shared))
