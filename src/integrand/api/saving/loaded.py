"""The kinds of result that have lost their model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NoReturn

from integrand.api.named.laplacian import LaplaceResult
from integrand.api.nested_result import NestedResult
from integrand.api.quantities import Quantity
from integrand.api.result import Result
from integrand.api.running import Seed
from integrand.engine.expectation import Figures
from integrand.errors import OptionError
from integrand.model.stored import needs_model
from integrand.records import Estimate, Mode, Values


class LoadedResult(Result):
    """A result without its model."""

    _integral: str

    @property
    def log_integral(self) -> Estimate:
        return replace(super().log_integral, integral=self._integral)

    def _refined(self, quantity: Quantity, first: Figures, tolerance: float) -> NoReturn:
        raise needs_model(f"The error is {first.error.max():.2g}. Reaching {tolerance:.2g}")


class LoadedLaplaceResult(LaplaceResult):
    _normals: list[Mode]

    @property
    def normals(self) -> list[Mode]:
        return self._normals

    def _ratio(self, *_: Any) -> NoReturn:
        raise needs_model("The Tierney-Kadane ratio")


class LoadedNestedResult(NestedResult):
    """Its joint draws are those that were saved."""

    _saved_joint: Result | None

    @property
    def _joint(self) -> Result:
        if self._saved_joint is None:
            raise needs_model("Drawing the latents")
        return self._saved_joint

    def draws(self, n: int, rng: Seed = None) -> Values:
        """Joint draws of hyperparameters and latents, resampled from those that were saved."""
        return self._joint.draws(n, rng)

    def to_arviz(self, n: int | None = None, rng: Seed = None) -> Any:
        if isinstance(n, int) and n > self._joint.ess:
            raise OptionError(f"The file holds {self._joint.ess:,.0f} joint draws, and n is {n:,}.")
        return super().to_arviz(n, rng)
