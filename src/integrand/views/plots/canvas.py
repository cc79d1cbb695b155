"""What all plots share: their axes, and labels that show a user's text as it is."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from integrand.adapters.extras import require
from integrand.errors import OptionError
from integrand.records import Array

# Pass these with any text that holds a user's name, so that `$` and `_` are not read as TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
SMALL_TEXT: dict[str, Any] = {"fontsize": "small", **LITERAL}
LINE_WIDTH = 28
MOST_LINES = 3
# In inches.
SINGLE_SIZE = (5.6, 3.6)
PANEL_SIZE = (2.7, 2.0)


def new_figure(size: tuple[float, float]) -> Any:
    """An empty figure, or an error that says how to install matplotlib."""
    require("matplotlib")
    return require("matplotlib.pyplot").figure(figsize=size, layout="constrained")


def one_axes(ax: Any, size: tuple[float, float] = SINGLE_SIZE) -> Any:
    """The user's axes, or those of a new figure."""
    return new_figure(size).add_subplot() if ax is None else given_axes(ax, 1)[0]


def panels(ax: Any, count: int, size: tuple[float, float] = PANEL_SIZE) -> Array:
    """Axes (count,): the user's, or a grid of them in a new figure."""
    if ax is not None or count == 1:
        return given_axes(one_axes(None) if ax is None else ax, count)
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    figure = new_figure((columns * size[0], rows * size[1] + 0.4))
    figure.get_layout_engine().set(w_pad=0.12)
    return np.array([figure.add_subplot(rows, columns, k + 1) for k in range(count)])


def given_axes(ax: Any, count: int) -> Array:
    """The first `count` of the user's axes, in a flat array."""
    require("matplotlib")
    axes = np.ravel(np.asarray(ax, dtype=object))
    if not all(isinstance(each, require("matplotlib.axes").Axes) for each in axes):
        raise OptionError(f"ax must be matplotlib axes, or an array of them, not {ax!r}.")
    if len(axes) < count:
        raise OptionError(f"This plot needs {count} axes, and ax holds {len(axes)}.")
    return axes[:count]


def wrapped(name: object, width: int = LINE_WIDTH) -> str:
    """A name on a few lines. A very long one keeps its start and its end, which has any index."""
    text, room = str(name), MOST_LINES * width
    if len(text) > room:
        text = f"{text[: room - width - 1]}…{text[-width:]}"
    if len(text) <= width:
        return text
    # Lines may break after an underscore.
    return "\n".join(textwrap.wrap(text.replace("_", "_ "), width + 2)).replace("_ ", "_")


def legend(ax: Any, handles: Sequence[Any], names: Sequence[object], **options: Any) -> None:
    """A legend of literal names. matplotlib itself drops those that start with `_`."""
    box = ax.legend(handles, ["?"] * len(handles), frameon=False, fontsize="small", **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=wrapped(name), **LITERAL)


def key(ax: Any, handles: Sequence[Any], names: Sequence[str], is_own_figure: bool) -> None:
    """A legend below a new figure, where it hides nothing, or else inside the user's axes."""
    if is_own_figure:
        legend(ax.figure, handles, names, loc="outside lower center", ncols=len(names))
    else:
        legend(ax, handles, names)


def caption(axes: Any, text: str, colour: str, is_own_figure: bool) -> None:
    """Put any text above a new figure, or else above the first of the user's axes."""
    first = np.ravel(axes)[0]
    if text and is_own_figure:
        first.figure.suptitle(text, color=colour, **SMALL_TEXT)
    elif text:
        first.set_title(f"{text}\n", loc="left", color=colour, **SMALL_TEXT)
