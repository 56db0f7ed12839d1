"""Queue rows: predictions under the backend's title, whose scores order the next tasks, lowest first.

A row may be on someone's screen, and deleting it would make their Submit fail. So a row is retired instead.
"""

from spanloop.formats.page import Region
from spanloop.studio.client import Studio
from spanloop.studio.filters import unlabelled

LAST_SCORE = 1.0
RETIRED = "spanloop-retired"


def score_of(place: int) -> float:
    """Rises with each place and stays under LAST_SCORE, so that a new row never moves an older one."""
    return (place + 1) / (place + 1001)


def write_row(studio: Studio, task_id: int, title: str, score: float, result: list[Region]) -> None:
    studio.call(
        "POST", "/api/predictions/", {"task": task_id, "model_version": title, "score": score, "result": result}
    )


def retire_rows(studio: Studio, project_id: int, title: str) -> None:
    """Empty the queue. The rows of labelled tasks order nothing, and stay."""
    for page in studio.pages(project_id, *unlabelled([title], predicted=True)):
        for task in studio.tasks(project_id, [task.id for task in page]):
            for row in task.predictions:
                if row.model_version == title:
                    studio.call("PATCH", f"/api/predictions/{row.id}/", {"model_version": RETIRED})
