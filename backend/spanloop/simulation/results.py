"""Runs, summed up: means, intervals and comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from spanloop.simulation.replay import Point, Run
from spanloop.text.arrays import Doubles

SCORES = {"span_f1": "Span F1", "token_f1": "Token F1"}
COSTS = {"texts": "Texts labelled", "words": "Words read"}
BASELINE = "random"
CLOSE = 0.01


def half_width(values: Doubles) -> Doubles:
    """Of the 95% Student's t interval for the mean over the first axis; NaN for one run."""
    count = len(values)
    if count == 1:
        return np.full(values.shape[1:], np.nan)
    return stdtrit(count - 1, 0.975) * values.std(axis=0, ddof=1) / np.sqrt(count)


@dataclass(frozen=True)
class Curve:
    runs: Sequence[Run]

    def values(self, field: str) -> Doubles:
        """[run, point]."""
        return np.array([[getattr(point, field) for point in run.points] for run in self.runs], dtype=np.float64)

    def mean(self, field: str) -> Doubles:
        return self.values(field).mean(axis=0)

    @property
    def weights(self) -> dict[str, Doubles]:
        """Each expert's mean weight at each point."""
        return {
            name: np.mean([[weights[name] for weights in run.weights] for run in self.runs], axis=0)
            for name in self.runs[0].weights[0]
        }

    def points(self) -> list[dict[str, float]]:
        points = _records({field: self.mean(field) for field in Point._fields})
        return [point | {"texts": round(point["texts"])} for point in points]

    def intervals(self) -> list[dict[str, float]]:
        return _records({field: half_width(self.values(field)) for field in SCORES})


@dataclass(frozen=True)
class Results:
    curves: Mapping[str, Curve]
    supervised: Curve
    headline: str  # the score that comparisons use

    @property
    def mixtures(self) -> dict[str, Curve]:
        return {name: curve for name, curve in self.curves.items() if len(curve.weights) > 1}

    def lead(self, name: str, cost: str) -> Doubles:
        """For each run, the lead over the baseline at equal cost, averaged over the costs that both reach."""
        curves = self.curves[name], self.curves[BASELINE]
        leads = []
        for run in range(len(self.supervised.runs)):
            ours, theirs = ((curve.values(cost)[run], curve.values(self.headline)[run]) for curve in curves)
            costs = np.linspace(ours[0][0], min(ours[0][-1], theirs[0][-1]), 500)
            leads.append((np.interp(costs, *ours) - np.interp(costs, *theirs)).mean())
        return np.array(leads)

    def rivals(self, mixture: str) -> list[str]:
        """The mixture's experts that also ran alone."""
        alone = {name: next(iter(curve.weights)) for name, curve in self.curves.items() if len(curve.weights) == 1}
        return [name for name, expert in alone.items() if expert in self.curves[mixture].weights]

    def catches_up(self, mixture: str) -> int | None:
        """From how many texts on it stays within a point of whichever of its rivals is best at the time."""
        curve = self.curves[mixture]
        best = np.max([self.curves[name].mean(self.headline) for name in self.rivals(mixture)], axis=0)
        behind = np.flatnonzero(best - curve.mean(self.headline) >= CLOSE)
        texts = curve.mean("texts")[behind[-1] + 1 if len(behind) else 0 :]
        return round(texts[0]) if len(texts) else None

    def as_json(self) -> dict[str, Any]:
        several = len(self.supervised.runs) > 1
        return {
            "curves": {name: curve.points() for name, curve in self.curves.items()},
            "intervals": {name: curve.intervals() for name, curve in self.curves.items() if several},
            "supervised": self.supervised.points()[0],
            "weights": {name: _records(curve.weights) for name, curve in self.mixtures.items()},
            "runs": {
                name: [[point._asdict() for point in run.points] for run in curve.runs]
                for name, curve in self.curves.items()
            },
        }


def _records(columns: Mapping[str, Doubles]) -> list[dict[str, float]]:
    return [dict(zip(columns, row, strict=True)) for row in np.array(list(columns.values())).T.round(6).tolist()]
