"""The results as text, which is also a Markdown table."""

from collections.abc import Iterator

import numpy as np

from spanloop.simulation.results import BASELINE, COSTS, SCORES, Curve, Results, half_width
from spanloop.text.arrays import Doubles


def describe(results: Results) -> str:
    return "\n".join([*_table(results), "", *_remarks(results)])


def _table(results: Results) -> Iterator[str]:
    costs = list(COSTS) if BASELINE in results.curves else []
    rows = [["Strategy", "Texts", "Words", "Edits", *SCORES.values(), *(f"Lead by {cost}" for cost in costs)]]
    for name, curve in results.curves.items():
        leads = ("" if name == BASELINE else _points(results.lead(name, cost), "+") for cost in costs)
        rows.append([name, *_cells(curve), *leads])
    rows.append(["supervised", *_cells(results.supervised), *("" for _ in costs)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    for name, *cells in rows:
        yield f"| {' | '.join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])} |"


def _cells(curve: Curve) -> list[str]:
    costs = [f"{curve.mean(field)[-1]:,.0f}" for field in ("texts", "words", "edits")]
    return costs + [_points(curve.values(field)[:, -1]) for field in SCORES]


def _points(values: Doubles, sign: str = "") -> str:
    spread = half_width(values)
    return f"{100 * values.mean():{sign}.2f}" + ("" if np.isnan(spread) else f" ± {100 * spread:.2f}")


def _remarks(results: Results) -> Iterator[str]:
    runs, score = len(results.supervised.runs), results.headline.replace("_f1", " F1")
    yield f"Means of {runs} runs, with 95% intervals." if runs > 1 else "One run, so there are no intervals."
    if BASELINE in results.curves:
        yield f"A lead is in {score} over random, at equal texts or equal words, averaged along the curve."
    for name in results.mixtures:
        if set(rivals := results.rivals(name)) - {BASELINE}:
            best = f"within 1 point of {score} of the best of its {len(rivals)} experts that ran alone"
            texts = results.catches_up(name)
            yield f"{name} does not end {best}." if texts is None else f"From {texts} texts on, {name} is {best}."
