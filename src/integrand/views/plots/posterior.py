"""Marginals, pairs, and a method's densities or nodes over the true ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from integrand.adapters.extras import require
from integrand.records import Array
from integrand.views.plots import canvas
from integrand.views.plots.cloud import Cloud, span_of

CENTRAL = 0.95
CONTOUR_MASSES = (0.68, 0.95)
FILLS = (0, 0.15, 0.4)  # The opacity outside the contours, between them, and inside.
TRUTH_COLOUR = "0.45"
# A panel says how much mass it leaves out, if that is more than this.
NOTABLE_MASS = 0.01
PLAIN_POWERS = (-3, 4)
MARGIN = 0.12
CORNER_INCHES = 1.7
# Contours come from this many bins a side for each cube root of the effective size, within limits.
BINS_PER_ROOT, FEWEST_BINS, MOST_BINS = 5.0, 30, 100
SMOOTHING_BINS = 3.0


def marginals(cloud: Cloud, labels: Sequence[str], ax: Any) -> Array:
    """Each entry's density, with its median and its central interval."""
    axes = canvas.panels(ax, len(labels))
    for column, each in enumerate(axes):
        span = span_of([cloud], column)
        x, density = cloud.density(column, span)
        colour = each.plot(x, density)[0].get_color()
        low, median, high = cloud.quantiles(column, [(1 - CENTRAL) / 2, 0.5, (1 + CENTRAL) / 2])
        if len(x) and not cloud.is_count(column):
            inner = np.clip(x, low, high)
            each.fill_between(inner, np.interp(inner, x, density), color=colour, alpha=0.2, lw=0)
            each.vlines(median, 0, np.interp(median, x, density), colors=colour, lw=1)
        _dress(each, labels[column], span, is_alone=len(axes) == 1)
        values, below = cloud.distribution(column)
        if (outside := 1 - np.ptp(np.interp(span, values, below, 0, 1))) > NOTABLE_MASS:
            each.set_title(f"{100 * outside:.0f}% outside", loc="right", **canvas.SMALL_TEXT)
    return axes


def approximation(own: Cloud, truth: Cloud, labels: Sequence[str], ax: Any) -> Array:
    """Each entry's density under a method, over the true one."""
    axes = canvas.panels(ax, len(labels))
    for column, each in enumerate(axes):
        span = span_of([own, truth], column)
        handles = [_shade(each, truth, column, span), *each.plot(*own.density(column, span))]
        _dress(each, labels[column], span, is_alone=len(axes) == 1)
    canvas.key(axes[0], handles, [truth.name, own.name], is_own_figure=ax is None)
    return axes


def nodes(rule: Cloud, truth: Cloud, labels: Sequence[str], ax: Any) -> Any:
    """A rule's nodes, whose weights may be negative, over the density of one or two entries."""
    is_own_figure, ax = ax is None, canvas.one_axes(ax)
    spans = _with_margins([truth])
    places, tie = np.unique(rule.entries, axis=0, return_inverse=True)
    weights = np.bincount(tie.ravel(), rule.weights)
    is_seen = np.all((spans[:, 0] <= places) & (places <= spans[:, 1]), axis=1)
    count = f"{is_seen[tie].sum():,} of {len(tie):,} nodes"
    places, weights = places[is_seen], weights[is_seen]
    if len(labels) == 1:
        handle, curve = _shade(ax, truth, 0, spans[0]), truth.density(0, spans[0])
        places = np.column_stack([places, np.interp(places[:, 0], *curve, 0, 0)])
        ax.vlines(places[:, 0], 0, places[:, 1], colors="C0", lw=0.6)
        _dress(ax, labels[0], spans[0], is_alone=True)
    else:
        handle = _contours(ax, truth, (0, 1), spans, TRUTH_COLOUR, is_filled=True)
        ax.set_xlabel(canvas.wrapped(labels[0]), **canvas.LITERAL)
        ax.set_ylabel(canvas.wrapped(labels[1]), **canvas.LITERAL)
    largest = np.clip(6000 / max(len(weights), 1), 6, 50)
    areas = largest * (0.06 + abs(weights) / abs(weights).max(initial=np.finfo(float).tiny))
    handles, names = [handle], [truth.name]
    for rows, name, colour in [(weights >= 0, count, "C0"), (weights < 0, "negative", "C3")]:
        if rows.any() or name == count:
            handles.append(ax.scatter(*places[rows].T, areas[rows], colour, lw=0, zorder=3))
            names.append(name)
    canvas.key(ax, handles, names, is_own_figure)
    return ax


def corner(clouds: Sequence[Cloud], labels: Sequence[str], ax: Any) -> Array:
    """Axes (k, k) with marginals and pairs. A second cloud is the truth, and is drawn in grey."""
    size = len(labels)
    if ax is None:
        side = max(CORNER_INCHES * size + 0.8, 3.6)
        axes = canvas.new_figure((side, side)).subplots(size, size, squeeze=False)
    else:
        axes = canvas.given_axes(ax, size * size).reshape(size, size)
    # A margin lets the outer contour close, but must not reach past a bound of the support.
    seen = np.vstack([cloud.entries for cloud in clouds])
    spans = np.clip(_with_margins(clouds), seen.min(0)[:, None], seen.max(0)[:, None])
    # The colour moves on if these axes already hold a posterior.
    lines = [axes[k, k].plot(*clouds[0].density(k, spans[k]))[0] for k in range(size)]
    handles, colour = lines[:1], lines[0].get_color()
    for (row, column), each in np.ndenumerate(axes):
        if row < column:
            each.set_axis_off()
            continue
        if row == column:
            handles[1:] = [_shade(each, truth, row, spans[row]) for truth in clouds[1:]]
            _dress(each, labels[row], spans[row], is_alone=False)
        else:
            for truth in clouds[1:]:
                _contours(each, truth, (column, row), spans, TRUTH_COLOUR, is_filled=True)
            _contours(each, clouds[0], (column, row), spans, colour, is_filled=len(clouds) == 1)
            each.locator_params(nbins=4)
            each.ticklabel_format(scilimits=PLAIN_POWERS)
        is_last, is_first = row == size - 1, column == 0 < row
        each.tick_params(labelbottom=is_last, labelleft=is_first, labelsize="small")
        each.xaxis.get_offset_text().set_visible(is_last)
        each.yaxis.get_offset_text().set_visible(is_first)
        each.set_xlabel(canvas.wrapped(labels[column], 18) * is_last, **canvas.LITERAL)
        each.set_ylabel(canvas.wrapped(labels[row], 18) * is_first, **canvas.LITERAL)
    if len(clouds) > 1:
        canvas.key(axes[0, -1], handles, [cloud.name for cloud in clouds], ax is None)
    return axes


def _with_margins(clouds: Sequence[Cloud]) -> Array:
    spans = np.array([span_of(clouds, column) for column in range(clouds[0].entries.shape[1])])
    return spans + MARGIN * np.diff(spans) * [-1, 1]


def _shade(ax: Any, truth: Cloud, column: int, span: Any) -> Any:
    return ax.fill_between(*truth.density(column, span), color=TRUTH_COLOUR, alpha=0.3, lw=0)


def _contours(
    ax: Any, cloud: Cloud, pair: tuple[int, int], spans: Array, colour: Any, *, is_filled: bool
) -> Any:
    """Draw with corner (Foreman-Mackey 2016, JOSS 1, 24), and return a handle for a legend."""
    # Smoothing shrinks with the width across a ridge, which it would otherwise hide.
    covariance = np.cov(cloud.entries[:, pair].T, aweights=cloud.weights, ddof=0)
    across = np.sqrt(abs(np.linalg.det(covariance)) / (covariance.diagonal().prod() or 1))
    require("corner").hist2d(
        *cloud.entries[:, pair].T,
        ax=ax,
        weights=cloud.weights,
        range=spans[list(pair)],
        bins=int(np.clip(BINS_PER_ROOT * cloud.ess ** (1 / 3), FEWEST_BINS, MOST_BINS)),
        smooth=max(SMOOTHING_BINS * across, 0.5),
        levels=CONTOUR_MASSES,
        color=colour,
        fill_contours=is_filled,
        contourf_kwargs={
            "colors": [require("matplotlib.colors").to_rgba(colour, a) for a in FILLS]
        },
        contour_kwargs={"linewidths": 1},
        no_fill_contours=True,
        plot_datapoints=False,
        plot_density=False,
        new_fig=not ax.has_data(),
        quiet=True,
    )
    return require("matplotlib.patches").Patch(color=colour, alpha=0.3, lw=0)


def _dress(ax: Any, label: str, span: Any, *, is_alone: bool) -> None:
    """Finish a density's axes. They widen to hold what an earlier call drew."""
    seen = ax.dataLim
    ax.set_xlim(min(span[0], seen.x0), max(span[1], seen.x1))
    ax.set_ylim(0, 1.06 * seen.y1 if seen.y1 > 0 else 1)
    ax.set_xlabel(canvas.wrapped(label), **canvas.LITERAL)
    ax.ticklabel_format(scilimits=PLAIN_POWERS)
    ax.spines[["top", "right"]].set_visible(False)
    if is_alone:
        ax.set_ylabel("posterior density")
    else:
        ax.locator_params(axis="x", nbins=4)
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
