"""The report's charts, as images that the page can hold. No user's text is drawn."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

_COLOUR, _PALE = "#2f6690", "#a9c4d8"
_MOST_LEVELS = 25


def _axes(title: str, across: str, height: float = 2.7, left: float = 0.15) -> Any:
    # Fixed margins: automatic layout draws each figure twice.
    axes = Figure(figsize=(4.8, height)).add_axes((left, 0.5 / height, 0.96 - left, 1 - 0.85 / height))
    axes.figure.text(0.02, 1 - 0.22 / height, title, fontsize=11, fontweight="bold")
    axes.set_xlabel(across, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    return axes


def _image(axes: Any) -> dict[str, str]:
    file = io.BytesIO()
    axes.figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return {"title": axes.figure.texts[0].get_text(), "data": base64.b64encode(file.getvalue()).decode()}


def spread(levels: np.ndarray, counts: np.ndarray, implicit: bool) -> dict[str, str]:
    axes = _axes(
        "How often a user picks the same item" if implicit else "Ratings by value", "count" if implicit else "rating"
    )
    if len(levels) <= _MOST_LEVELS:
        axes.bar(levels, counts, width=0.8 * (np.diff(levels).min() if len(levels) > 1 else 1), color=_COLOUR)
    else:
        axes.hist(levels, _MOST_LEVELS, weights=counts, color=_COLOUR, log=implicit)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return _image(axes)


def long_tail(counts: np.ndarray) -> dict[str, str]:
    axes, ordered = (
        _axes("Ratings for each item", "items, most rated first"),
        np.sort(counts[counts > 0])[::-1],
    )
    places = np.unique(np.geomspace(1, len(ordered), 200).astype(int))
    axes.loglog(places, ordered[places - 1], color=_COLOUR)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(EngFormatter(sep=""))
        axis.set_minor_locator(NullLocator())
    return _image(axes)


def costs(title: str, values: Sequence[float]) -> dict[str, str]:
    axes = _axes(title, "pass over the data; lower is better")
    axes.plot(range(1, len(values) + 1), values, ".-", color=_COLOUR)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return _image(axes)


def bars(
    title: str, across: str, values: Mapping[str, float], digits: int, left: float = 0.25, *, by_size: bool = True
) -> dict[str, str]:
    axes, ordered = (
        _axes(title, across, 1.1 + 0.2 * len(values), left),
        dict(sorted(values.items(), key=lambda pair: pair[1]) if by_size else reversed([*values.items()])),
    )
    colours = [_COLOUR if value == max(values.values()) else _PALE for value in ordered.values()]
    drawn = axes.barh(list(ordered), list(ordered.values()), color=colours)
    axes.bar_label(drawn, fmt=f"%.{digits}f", fontsize=8, padding=2)
    axes.margins(x=0.18, y=0.02)
    return _image(axes)
