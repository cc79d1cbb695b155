"""Modes on a chosen scale, placed and measured finely enough for textbook numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from integrand.engine.search import Search
from integrand.engine.smoothness import Flaw, lone_climb, no_mode, sharpened
from integrand.errors import ModelError
from integrand.model.charts import NamedScale, ScaleChart
from integrand.model.points import point_of
from integrand.numerics.climb import Summits
from integrand.records import Array, Mode
from integrand.run.target import Target

CARRYING_STEP = 1e-4


@dataclass(frozen=True)
class Modes:
    """Smooth modes, the heaviest first."""

    scale: NamedScale
    chart: ScaleChart
    standard: Summits  # in standard coordinates, with the heights of the density on `scale`
    peaks: Summits  # in the chart's coordinates
    dropped: int  # lower summits that were not smooth

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"{self.dropped} lower summits are not smooth, and were left out.",) * (
            self.dropped > 0
        )

    def records(self) -> list[Mode]:
        factors = self.chart.spread[:, None] * self.peaks.factors
        values = self.chart.standard.values(self.standard.points)
        return [
            Mode(
                point_of(values, k),
                float(self.standard.heights[k]),
                float(log_mass),
                factors[k] @ factors[k].T,
                self.scale,
                self.chart.labels,
            )
            for k, log_mass in enumerate(self.peaks.log_masses)
        ]


def smooth_modes(target: Target, scale: NamedScale, found: Summits) -> Modes:
    """The modes on `scale` that lie uphill of summits found in standard coordinates.

    The climbs stay in standard coordinates, since a mode does not depend on the optimiser's
    variables. The curvature is then carried over to `scale`.
    """
    surface = target.on_scale(scale)
    if all(parameter.slope is not None for parameter in target.model.parameters.values()):
        heights = surface(found.points)  # The scales differ by a linear map, so no climb is needed.
        return settled_modes(
            surface, scale, Summits(found.points, heights, found.factors, found.arrived)
        )
    return modes_uphill(surface, scale, found.points)


def modes_uphill(surface: Target, scale: NamedScale, starts: Array) -> Modes:
    """The modes of a surface that is on `scale` already."""
    search = Search(surface)
    search.climb_from(starts, surface(starts))
    if len(search.peaks) == 0:
        raise ModelError(f"Every climb on the {scale} scale overflowed. Use fit.")
    return settled_modes(surface, scale, search.peaks)


def settled_modes(surface: Target, scale: NamedScale, summits: Summits) -> Modes:
    chart, summits = (
        ScaleChart.on(scale, surface.model),
        summits[np.argsort(-summits.heights)],
    )
    smooth = summits[:0]
    for k in range(len(summits)):
        peak = sharpened(surface, summits[k : k + 1])
        if not isinstance(peak, Flaw):
            smooth += peak
        elif k == 0:
            raise no_mode(surface, f"density on the {scale} scale", summits.points[0], peak)
    peaks = carried(chart, smooth)
    if not np.isfinite(peaks.log_masses[0]):
        # So near a bound that the values no longer differ.
        flaw = Flaw(np.abs(smooth.points[0]).argmax(keepdims=True), True)
        raise no_mode(surface, f"density on the {scale} scale", smooth.points[0], flaw)
    order = np.argsort(-peaks.log_masses)[: np.isfinite(peaks.log_masses).sum()]
    return Modes(scale, chart, smooth[order], peaks[order], len(summits) - len(order))


def carried(chart: ScaleChart, summits: Summits) -> Summits:
    """Summits in a chart's coordinates. Their heights must be on the chart's scale already."""
    count, dim = summits.points.shape
    offsets = CARRYING_STEP * np.concatenate([summits.factors.mT, -summits.factors.mT], axis=1)
    moved = chart.from_standard((summits.points[:, None] + offsets).reshape(-1, dim))
    up, down = np.split(moved.reshape(count, -1, dim), 2, axis=1)
    return Summits(
        chart.from_standard(summits.points),
        summits.heights + np.log(chart.spread).sum(),
        (up - down).mT / (2 * CARRYING_STEP),
        summits.arrived,
    )


def is_costly(target: Target, n_starts: int | None) -> bool:
    """Whether the model is so slow that one climb must do, since the user asked for no more."""
    is_slow = getattr(target.model.likelihood, "is_costly", False)
    return bool(is_slow and target.has_gradient and n_starts is None)


def lone_mode(target: Target, scale: NamedScale, hints: Array) -> Modes:
    """One mode, at the fewest calls. It climbs from the hints, or from the middle of the prior."""
    surface = target.on_scale(scale)
    peak, is_smooth = lone_climb(surface, hints if len(hints) else np.zeros((1, target.dim)))
    if not is_smooth:
        return modes_uphill(surface, scale, peak.points)
    chart = ScaleChart.on(scale, target.model)
    return Modes(scale, chart, peak, carried(chart, peak), 0)
