"""Spanloop as a label-studio-ml model, and the place to customise it. _wsgi.py serves this class."""

from collections.abc import Mapping, Sequence
from typing import Any

from label_studio_ml.model import LabelStudioMLBase

from spanloop.service.backend import LiveProject


class SpanloopModel(LabelStudioMLBase):  # type: ignore[misc]
    """Made anew for each request, so keep it cheap. Models and state live behind `project`."""

    def predict(self, tasks: Sequence[Mapping[str, Any]], *, project: LiveProject, **kwargs: Any) -> list[Any]:
        """One entry a task. To change the spans, pass `adjust=`, so that edits are counted against what was shown."""
        return project.predict(tasks)

    def fit(
        self, tasks: Sequence[Any], *, event: str, data: Mapping[str, Any], project: LiveProject, **kwargs: Any
    ) -> dict[str, Any]:
        """Called for each webhook, while the annotator waits. The worker does the training."""
        project.notify(event, data)
        return {}
