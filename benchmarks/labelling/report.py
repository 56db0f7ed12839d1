"""The tables and the plot, from whichever results there are."""

import json
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.labelling.corpora import HELD_OUT, SLOW_RIVALS_ON, TUNED_ON
from benchmarks.labelling.runs import EXPERTS
from spanloop.simulation.replay import Point, Run
from spanloop.simulation.results import Curve

UNITS = "words", "texts", "effort"
_DRAWN = {"spanloop": "Spanloop", "B": "B: random picks", "A": "A: the paper's system", "C": "C: fine-tuned, MNLP"}


def read_curves(folder: Path) -> dict[str, dict[str, Curve]]:
    """By system and corpus."""
    runs = defaultdict(lambda: defaultdict(list))
    for file in sorted(folder.glob("*.*.*.json")):
        (system, corpus, _), (points, weights) = file.stem.split("."), json.loads(file.read_bytes())
        runs[system][corpus].append(Run([Point(*point) for point in points], weights))
    return defaultdict(dict, {name: {corpus: Curve(own) for corpus, own in runs[name].items()} for name in runs})


def costs(curve: Curve, unit: str):
    return (
        curve.mean("words") + 8 * curve.mean("texts") + 10 * curve.mean("edits")
        if unit == "effort"
        else curve.mean(unit)
    )


def cost_to_reach(curve: Curve, score: float, unit: str) -> float:
    """Where the mean curve first crosses it; NaN if it never does."""
    scores = curve.mean("span_f1")
    if not len(reached := np.flatnonzero(scores >= score)):
        return math.nan
    around = slice(max(0, reached[0] - 1), reached[0] + 1)
    return float(np.interp(score, scores[around], costs(curve, unit)[around]))


def saving(ours: Curve, rival: Curve, unit: str) -> float:
    return costs(rival, unit)[-1] / cost_to_reach(ours, rival.mean("span_f1")[-1], unit)


def geometric_mean(values) -> float:
    return math.exp(np.log(list(values)).mean())


def describe(folder: Path) -> str:
    curves = read_curves(folder)
    tables = [_savings(curves, TUNED_ON), _savings(curves, HELD_OUT), _experts(curves), _head_starts(curves)]
    seeds = [f"{name} {min(len(curve.runs) for curve in own.values())}" for name, own in curves.items() if own]
    tables += [_whole_pool(curves), _speed(folder)]
    return "\n\n".join([*(table(rows) for rows in tables if rows[1:]), f"Seeds: {', '.join(seeds)}."])


def _savings(curves, corpora):
    ours = {corpus: curves["spanloop"][corpus] for corpus in corpora if corpus in curves["spanloop"]}
    rivals = [rival for rival in "ABC" if curves[rival].keys() & ours.keys()]
    rows = [["Corpus", " / ".join(["F1: ours", *rivals]), *(f"{rival}: words / texts / effort" for rival in rivals)]]
    found = {
        rival: {
            corpus: [saving(ours[corpus], curves[rival][corpus], unit) for unit in UNITS]
            for corpus in ours.keys() & curves[rival].keys()
        }
        for rival in rivals
    }
    for corpus in ours:
        scores = " / ".join(_f1(curves[system].get(corpus)) for system in ("spanloop", *rivals))
        rows.append([corpus, scores, *(_times(found[rival].get(corpus, ())) for rival in rivals)])
    means = (_times(map(geometric_mean, zip(*found[rival].values(), strict=True))) for rival in rivals)
    return [*rows, ["Geometric mean", "", *means]] if ours else []


def _experts(curves):
    rows = [["In place of the mixture", "Corpora", "B: words / texts / effort", "The mixture against it"]]
    for system in *EXPERTS, "fragments":
        if corpora := curves[system].keys() & curves["B"].keys() & curves["spanloop"].keys():
            own, mixed = (
                np.array([geometric_mean(saving(one[at], curves["B"][at], unit) for at in corpora) for unit in UNITS])
                for one in (curves[system], curves["spanloop"])
            )
            rows.append([system, len(corpora), _times(own), _times(mixed / own, 2)])
    return rows


def _head_starts(curves):
    rows = [["Head start", "Corpus", "F1 at 0", "At 15, and without", "At 55, and without"]]
    for system in "terms", "start-model":
        for corpus in sorted(curves[system].keys() & curves["spanloop"].keys()):
            pair = curves[system][corpus], curves["spanloop"][corpus]
            later = (", ".join(_f1(curve, texts) for curve in pair) for texts in (15, 55))
            rows.append([system, corpus, _f1(pair[0], 0), *later])
    return rows


def _whole_pool(curves):
    rows = (
        [corpus, _f1(curves["all"].get(corpus)), _f1(curves["all-fine-tuned"].get(corpus))] for corpus in SLOW_RIVALS_ON
    )
    return [["All 2,000 sentences", "Our F1", "Fine-tuned"], *(row for row in rows if row[0] in curves["all"])]


def _speed(folder: Path):
    rows = [["Corpus", "Round at 255", "D", "Round at 5,000", "Tagging new text", "F1, and in float32"]]
    ratios = []
    for file in sorted(folder.glob("speed-*.json")):
        found = json.loads(file.read_bytes())
        ours, large, words = found["round at 255"], found["round at 5000"], found["ours words/s"]
        ratios.append([found["D"] / ours, large / found["round at 500"], words / found["pipeline words/s"]])
        times = f"{found['D']:.0f} s", f"{large:.1f} s", f"{words:,.0f} words/s"
        cells = (f"{time} ({ratio:.1f}x)" for time, ratio in zip(times, ratios[-1], strict=True))
        scores = f"{100 * found['ours F1']:.1f}, {100 * found['float32 F1']:.1f}"
        rows.append([file.stem.removeprefix("speed-"), f"{ours:.2f} s", *cells, scores])
    means = (f"{geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True))
    return [*rows, ["Geometric mean", "", *means, ""]] if ratios else []


def _f1(curve: Curve | None, texts: float = math.inf) -> str:
    return f"{100 * np.interp(texts, curve.mean('texts'), curve.mean('span_f1')):.1f}" if curve else "-"


def _times(ratios, digits: int = 1) -> str:
    return " / ".join("never" if math.isnan(ratio) else f"{ratio:.{digits}f}x" for ratio in ratios) or "-"


def table(rows) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def draw(folder: Path) -> None:
    curves, lines = read_curves(folder), {}
    corpora = [corpus for corpus in TUNED_ON | HELD_OUT if corpus in curves["spanloop"]]
    rows = 1 + (len(corpora) > 5)
    figure = Figure(figsize=(12, 1 + 3 * rows), layout="constrained")
    for place, corpus in enumerate(corpora, 1):
        axes = figure.add_subplot(rows, math.ceil(len(corpora) / rows), place)
        for colour, (system, name) in enumerate(_DRAWN.items()):
            if curve := curves[system].get(corpus):
                [lines[name]] = axes.plot(curve.mean("words"), 100 * curve.mean("span_f1"), color=f"C{colour}")
        axes.set(title=corpus + " (held out)" * (corpus in HELD_OUT), xscale="log")
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
    figure.supxlabel("Words read")
    figure.supylabel("Span F1")
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(_DRAWN), frameon=False)
    figure.savefig(folder / "labelling.png", dpi=90)
