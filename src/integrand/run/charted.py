"""A target in the coordinates of a chart."""

from __future__ import annotations

from integrand.model.charts import ScaleChart
from integrand.model.model import Model
from integrand.run.target import Target


def charted(target: Target, chart: ScaleChart, *, with_prior: bool = True) -> Target:
    """The same posterior in the chart's coordinates, perhaps without its `log_prior`.

    Calls count against `target`.
    """
    model = chart.model
    view = Target(model if with_prior else Model(model.likelihood, model.parameters))
    view.space, view.ledger = chart, target.ledger
    return view
