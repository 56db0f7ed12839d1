"""Learning curves and the experts' weights, as images."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spanloop.simulation.results import BASELINE, COSTS, SCORES, Results, half_width

# The strong shades first, without the greys, which are the baseline's.
_COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2)) if index not in (14, 15)]
_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "text.parse_math": False,
}


def draw(results: Results, folder: Path) -> None:
    experts = [expert for curve in results.mixtures.values() for expert in curve.weights]
    colours = _colours([*results.curves, *experts])
    with rc_context(_STYLE):
        _curves(results, colours).savefig(folder / "curves.png")
        _weights(results, colours).savefig(folder / "weights.png")


def _colours(names: Iterable[str]) -> dict[str, Any]:
    others = [name for name in dict.fromkeys(names) if name != BASELINE]
    return {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(others)} | {BASELINE: "black"}


def _curves(results: Results, colours: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(12, 8))
    grid = figure.subplots(len(SCORES), len(COSTS), sharex="col", sharey="row")
    for row, score in zip(grid, sorted(SCORES, key=lambda score: score != results.headline), strict=True):
        for axes, cost in zip(row, COSTS, strict=True):
            _panel(axes, results, cost, score, colours)
            axes.set(xlabel=COSTS[cost], ylabel=SCORES[score])
            axes.label_outer()
    runs = len(results.supervised.runs)
    figure.suptitle(f"Means of {runs} runs, with 95% intervals" if runs > 1 else "One run")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _panel(axes: Axes, results: Results, cost: str, score: str, colours: dict[str, Any]) -> None:
    for name, curve in results.curves.items():
        spent, mean, spread = curve.mean(cost), 100 * curve.mean(score), 100 * half_width(curve.values(score))
        axes.plot(spent, mean, color=colours[name], label=name, linewidth=2.2 if name in results.mixtures else 1.2)
        low, high = (mean - spread).clip(0), (mean + spread).clip(max=100)
        axes.fill_between(spent, low, high, color=colours[name], alpha=0.12, linewidth=0)
    ceiling = results.supervised
    label = f"supervised ({ceiling.mean('texts')[0]:,.0f} texts)"
    axes.axhline(100 * ceiling.mean(score)[0], color="grey", linestyle="--", label=label)


def _weights(results: Results, colours: dict[str, Any]) -> Figure:
    shown = results.mixtures or results.curves
    columns = min(2, len(shown))
    rows = math.ceil(len(shown) / columns)
    figure, lines = Figure(figsize=(2.5 + 4.75 * columns, 3.6 * rows)), {}
    for place, (name, curve) in enumerate(shown.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        for expert, weights in curve.weights.items():
            [lines[expert]] = axes.plot(curve.mean("texts"), weights, color=colours[expert])
        axes.set(title=name, xlabel=COSTS["texts"], ylabel="Mean weight")
        axes.set_ylim(bottom=0)
    figure.legend(list(lines.values()), list(lines), loc="outside right center")
    return figure
