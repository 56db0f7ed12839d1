"""A status, for a terminal."""

from collections.abc import Iterator

from spanloop.quality.estimate import Scores
from spanloop.service import wording
from spanloop.service.status import Status

_LISTED = 3


def describe(found: Status) -> str:
    progress = "" if found.progress is None else f", {found.progress:.0%}"
    rows = (f"{heading + ':' * bool(heading):<10}{text}" for heading, text in _rows(found))
    # Titles, labels and texts are other people's, and a terminal obeys control characters.
    lines = [f"Project {found.project}: {found.phase}{progress}", *rows]
    return "\n".join("".join(letter if letter.isprintable() else " " for letter in line) for line in lines)


def _rows(found: Status) -> Iterator[tuple[str, str]]:
    model = f"trained on {found.trained_on:,} tasks" if found.model_folder else "waiting for the first annotation"
    yield "Labelled", f"{found.labelled:,} of {found.tasks:,} ({found.skipped:,} skipped, {len(found.queue)} queued)"
    yield "Edits", f"{found.edits:,} spans added to or removed from pre-labels"
    yield "Model", f"{found.model_version} ({found.tagger}), {model}"
    if found.fine_tuning:
        yield "Tuning", f"the last fine-tuned model {found.fine_tuning}"
    yield from _quality(found)
    yield "Advice", f"{wording.verdict(found.advice)} {wording.advice(found)}"
    weights = ", ".join(f"{name} {weight:.0%}" for name, weight in found.experts.items())
    yield "Experts", f"{weights} ({found.forecaster}, {found.rounds} rounds rewarded)"
    yield "Choosing", wording.choosing(found)
    for name, effort in ("chosen", found.choosing.chosen), ("random", found.choosing.random):
        if effort.tasks:
            yield "", "{}: {} tasks, {} corrections per word, {} s per task".format(name, *wording.effort(effort))
    if found.seconds:
        yield "Time", ", ".join(f"{seconds:.2f} s for each {name}" for name, seconds in found.seconds.items())
    for place, (task, picker) in enumerate(list(found.queued_by.items())[:_LISTED]):
        yield "" if place else "Next", f"task {task}: {wording.reason(picker)} ({picker})"
    if found.suspected_tasks:
        yield (
            "Review",
            f"{found.suspected_tasks:,} tasks may be wrong. Run `spanloop review --project {found.project}`.",
        )
    yield from (("Problem", problem) for problem in found.problems)
    if found.last_error and found.last_error not in found.problems:
        yield "Earlier", f"{found.last_error_at:%Y-%m-%d %H:%M} UTC: {found.last_error}"


def _quality(found: Status) -> Iterator[tuple[str, str]]:
    def scores(name: str, known: Scores | None) -> tuple[str, str]:
        if not known:
            return "", f"{name}: too little data"
        f1, precision, recall = map(wording.figure, (known.f1, known.precision, known.recall))
        return "", f"{name}: F1 {f1}, precision {precision}, recall {recall}"

    if not (quality := found.quality):
        yield "Quality", wording.no_estimate(found)
        return
    yield "Quality", f"estimated at {found.assessed:,} tasks, with 90% intervals"
    groups = {"new text": quality.new_text} | (
        {"unlabelled tasks": quality.unlabelled} if found.labelled < found.tasks else {}
    )
    for name, group in groups.items():
        yield scores(name, group)
        yield from (scores(f"  {label}", known) for label, known in (group.labels if group else {}).items())
    yield "", wording.anchoring(found)
