"""The tasks in Label Studio's JSON, JSON-MIN and CSV exports, in one shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from spanloop.errors import SpanloopError
from spanloop.formats.lines import Record, blame, fold
from spanloop.formats.page import Region, labels_in

# What JSON-MIN and CSV say of an annotation, beside the task's own data.
_OF_ANNOTATION = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time"}


@dataclass(frozen=True)
class ExportedTask:
    line: int
    data: dict[str, Any]
    results: list[list[Region]]  # of each annotation that is no skip; the one that counts is the last


def resembles(fields: Mapping[str, Any]) -> bool:
    return "annotation_id" in map(fold, fields) or _is_full(fields) or any(map(regions, fields.values()))


def tasks_of(records: Sequence[Record]) -> list[ExportedTask]:
    """The annotation that counts is the ground truth, else the latest."""
    tasks: dict[object, tuple[ExportedTask, list[dict[str, Any]]]] = {}
    controls = {name for _, fields in records for name, value in fields.items() if regions(value)}
    for place, (line, fields) in enumerate(records):
        with blame(line):
            if damaged := [name for name in controls if fields.get(name) and not isinstance(fields[name], list | dict)]:
                raise SpanloopError(
                    f"{min(damaged)!r} must be a list of spans, as it is elsewhere. Restore or empty it."
                )
            data, annotations = _full(fields) if _is_full(fields) else _flat(fields)
        # A flat export has a row for each annotation. Joined exports may repeat an id, so the text must match too.
        ids = [] if _is_full(fields) else [value for name, value in data.items() if fold(name) == "id"]
        key = ascii([ids, max(map(str, data.values()), key=len)]) if ids else place
        tasks.setdefault(key, (ExportedTask(line, data, []), []))[1].extend(annotations)
    every = [one for _, annotations in tasks.values() for one in annotations]
    # Whoever answered only other questions has not said that a text has no spans.
    about_spans = any(one["result"] for one in every) or not any(one["beside"] for one in every)
    for task, annotations in tasks.values() if about_spans else ():
        annotations.sort(key=lambda one: (bool(one.get("ground_truth")), str(one.get("updated_at") or "")))
        task.results.extend(one["result"] for one in annotations)
    return [task for task, _ in tasks.values()]


def _is_full(fields: Mapping[str, Any]) -> bool:
    return isinstance(fields.get("data"), dict) and "text" not in fields


def _full(fields: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    given = fields.get("annotations") or fields.get("completions") or []
    if not isinstance(given, list) or not all(
        isinstance(one, dict) and isinstance(one.get("result") or [], list) for one in given
    ):
        raise SpanloopError('Its "annotations" must be objects, each with a "result" list. Export it as JSON again.')
    annotations = [
        one
        | {
            "beside": bool(one.get("result")),
            "result": [
                region
                for region in one.get("result") or []
                if isinstance(region, dict) and _is_span(region.get("value"))
            ],
        }
        for one in given
        if not (one.get("was_cancelled") or one.get("skipped"))
    ]
    return ({"id": fields["id"]} if "id" in fields else {}) | fields["data"], annotations


def _flat(fields: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    result = [{"from_name": name, "value": value} for name, given in fields.items() for value in regions(given)]
    about = {fold(name): value for name, value in fields.items() if fold(name) in _OF_ANNOTATION}
    data = {
        name: value
        for name, value in fields.items()
        if fold(name) not in about and not regions(value) and value not in ("", [])
    }
    annotated = result or about.get("annotation_id") or about.get("annotator")
    return data, [about | {"result": result, "beside": True}] if annotated else []


def regions(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if _is_span(item)]


def _is_span(value: Any) -> bool:
    if not (isinstance(value, dict) and "start" in value and labels_in(value)):
        return False
    return "channel" not in value and not (isinstance(value["start"], float) and value["start"] % 1)  # of a sound
