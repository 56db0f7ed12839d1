"""The dashboard's plots, as SVG that takes the page's text colour."""

import io
from collections.abc import Mapping
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from spanloop.quality.choosing import Weights
from spanloop.quality.estimate import Interval
from spanloop.quality.stopping import Advice

_INK = "#010203"
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(["axes.edgecolor", "axes.labelcolor", "grid.color", "text.color"], _INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], _INK),
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "figure.figsize": (5, 3),
    "font.size": 11,
    "grid.alpha": 0.15,
    "legend.frameon": False,
    "svg.hashsalt": "spanloop",
    "text.parse_math": False,
}


def learning_curve(curve: Mapping[int, Interval], advice: Advice | None) -> str:
    with rc_context(_STYLE):
        axes, (tasks, last) = Figure().subplots(), list(curve.items())[-1]
        values, lows, highs = zip(*((one.value, one.low, one.high) for one in curve.values()), strict=True)
        axes.fill_between(list(curve), lows, highs, alpha=0.25, linewidth=0)
        axes.plot(list(curve), values, color="C0", label="Estimate")
        axes.errorbar(tasks, last.value, [[last.value - last.low], [last.high - last.value]], fmt="o", color="C0")
        if advice:
            ahead = [last.value, min(1, last.value + advice.gain)]
            axes.plot([tasks, tasks + advice.tasks], ahead, "--", color="C1", label="Expected")
        axes.set(xlabel="Tasks labelled", ylabel="F1 on new text", xlim=0)
        return _svg(axes)


def expert_weights(weights: Weights) -> str:
    with rc_context(_STYLE):
        axes = Figure().subplots()
        for place, (name, shares) in enumerate(weights.experts.items()):
            axes.plot(weights.rounds, shares, ("-", "--", ":", "-.")[place % 4], label=name, linewidth=2)
        axes.set(xlabel="Rounds rewarded", ylabel="Share of a batch", ylim=0)
        return _svg(axes)


def _svg(axes: Axes) -> str:
    figure, drawn = axes.get_figure(root=True), io.StringIO()
    assert figure
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper center", ncols=3, columnspacing=1)
    figure.savefig(drawn, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return drawn.getvalue()[drawn.getvalue().index("<svg") :].replace(_INK, "currentColor")
