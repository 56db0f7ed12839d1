"""Conditions on the tasks that Label Studio lists."""

from collections.abc import Collection
from datetime import UTC, datetime

Condition = dict[str, object]


def id_after(task_id: int) -> Condition:
    return _filter("id", "Number", "greater", task_id)


def id_until(task_id: int) -> Condition:
    return _filter("id", "Number", "less_or_equal", task_id)


def ids_within(after: int, until: int) -> list[Condition]:
    return [id_after(after), id_until(until)]


def changed_since(time: float) -> Condition:
    return _filter("updated_at", "Datetime", "greater", f"{datetime.fromtimestamp(time, UTC):%FT%T.%fZ}")


def more_than(count: int, kind: str) -> Condition:
    """Of "annotations" or "predictions"."""
    return _filter(f"total_{kind}", "Number", "greater", count)


def unlabelled(model_versions: Collection[str], predicted: bool) -> list[Condition]:
    """Tasks with no annotation, and with or without a prediction of one of these versions."""
    return [
        _filter("predictions_model_versions", "List", "contains" if predicted else "not_contains", [*model_versions]),
        _filter("total_annotations", "Number", "equal", 0),
    ]


def _filter(field: str, kind: str, operator: str, value: object) -> Condition:
    return {"filter": f"filter:tasks:{field}", "operator": operator, "type": kind, "value": value}
