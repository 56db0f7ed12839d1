"""A scripted annotator that makes the same calls as Label Studio's editor. The live tests use it too."""

from typing import Any

from spanloop.formats.labeling import Labeling
from spanloop.formats.page import Page
from spanloop.studio.client import Studio
from spanloop.text.spans import Span

Task = dict[str, Any]


class Annotator:
    def __init__(self, studio: Studio, project_id: int, labeling: Labeling) -> None:
        self.studio, self.project_id, self.labeling = studio, project_id, labeling

    def next_task(self) -> Task:
        """Locks the task. Its `predictions` are the pre-labels on screen."""
        return self.studio.call("POST", "/api/dm/actions", {}, id="next_task", project=self.project_id)

    def page(self, task: Task) -> Page:
        return self.labeling.read(task["data"])

    def shown(self, task: Task) -> list[Span]:
        regions = [region for prediction in task["predictions"] for region in prediction["result"]]
        return self.page(task).answer(regions).spans

    def submit(self, task: Task, spans: list[Span], **fields: Any) -> dict[str, Any]:
        """Keep the pre-labels that are right, delete the others, and draw what is missing."""
        page, [prediction, *_] = self.page(task), task.get("predictions") or [{}]
        kept = [region for region in prediction.get("result", []) if set(page.answer([region]).spans) <= set(spans)]
        missing = sorted(set(spans) - set(page.answer(kept).spans))
        result = kept + page.result_of(missing, "drawn-")
        body = {"result": result, "lead_time": 1.0, "parent_prediction": prediction.get("id")} | fields
        return self.studio.call("POST", f"/api/tasks/{task['id']}/annotations/", body)
