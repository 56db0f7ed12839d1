"""The fields that we read of Label Studio's replies."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

# Label Studio stores whatever JSON a script sends, and one odd result must not stop a project.
Result = Annotated[
    list[dict[str, Any]],
    BeforeValidator(
        lambda result: [item for item in result if isinstance(item, dict)] if isinstance(result, list) else []
    ),
]


class _Record(BaseModel, hide_input_in_errors=True):
    """An error would else quote a task's text in the log."""


class StudioProject(_Record):
    id: int
    title: str | None = None
    task_number: int | None = None
    total_annotations_number: int | None = None  # without skips
    description: str | None = None
    created_at: datetime
    label_config: str
    model_version: str | None
    sampling: str | None
    show_collab_predictions: bool

    @property
    def created(self) -> int:
        """As in the "<id>.<created>" of /setup and /predict."""
        return int(self.created_at.timestamp())


class StudioBackend(_Record):
    id: int
    url: str
    title: str | None
    model_version: str | None
    state: str = ""  # as Label Studio found it just now: CO for connected, DI for unreachable, ER if /setup failed
    error_message: str | None = None
    auth_method: str | None = None
    extra_params: Any = None

    @property
    def webhook_url(self) -> str:
        return self.url.rstrip("/") + "/webhook"


class StudioWebhook(_Record):
    id: int
    url: str
    headers: dict[str, str]
    is_active: bool
    send_payload: bool
    send_for_all_actions: bool


class StudioPrediction(_Record):
    id: int
    result: Result
    model_version: str | None
    created_at: datetime


class StudioAnnotation(_Record):
    id: int
    result: Result
    completed_by: int | None
    updated_by: int | None = None
    was_cancelled: bool
    ground_truth: bool
    created_at: datetime
    updated_at: datetime
    draft_created_at: datetime | None = None
    lead_time: float | None = None
    parent_prediction: int | None = None

    @property
    def converted(self) -> bool:
        """Made by "Create annotations from predictions", the one way to have a parent but no editor."""
        return self.parent_prediction is not None and self.updated_by is None and not self.lead_time


class StudioTask(_Record):
    """A listing leaves the annotations and predictions out, and only counts the former."""

    id: int
    data: Annotated[dict[str, Any], BeforeValidator(lambda data: data if isinstance(data, dict) else {})]
    updated_at: datetime
    total_annotations: int
    cancelled_annotations: int
    is_labeled: bool = False  # it has all the annotations that the project asks for
    annotations: list[StudioAnnotation] = []
    predictions: list[StudioPrediction] = []
