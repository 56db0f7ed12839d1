"""The bodies that Label Studio sends. Its `hostname` and `access_token` are never read."""

from typing import Annotated, Any

from flask import request
from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, FailFast, Field
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge

from spanloop.errors import SpanloopError
from spanloop.formats.labeling import parse_config
from spanloop.service.backend import as_list

# Label Studio's own limit on an import, which a webhook repeats.
MAX_BODY_BYTES = 250 * 2**20
# Commas, brackets and braces. Parsed, "[]," takes twenty times its size, so bytes alone do not bound the memory.
MAX_BODY_VALUES = 5_000_000


def _has_labels(config: str) -> str:
    try:
        parse_config(config)
    except SpanloopError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    return config


Id = Annotated[int, Field(ge=0, lt=2**63, strict=True)]
Config = Annotated[str, AfterValidator(_has_labels)]


class _ProjectRequest(BaseModel, coerce_numbers_to_str=True):
    project: str = Field(pattern=r"^[0-9]{1,18}\.[0-9]{1,18}$")

    @property
    def identity(self) -> tuple[int, int]:
        """The project's number and its creation time."""
        studio_id, created = self.project.split(".")
        return int(studio_id), int(created)


class Setup(_ProjectRequest):
    label_config: Config = Field(alias="schema")
    extra_params: Any = None


class _Task(BaseModel):
    id: Id
    data: dict[str, Any]


class Predict(_ProjectRequest):
    tasks: Annotated[list[_Task], FailFast()]
    label_config: Config


class _Project(BaseModel):
    id: Id
    created_at: AwareDatetime | None = None


class _Annotation(BaseModel):
    id: Id
    task: Id | None = None


_Annotations = Annotated[list[_Annotation], FailFast(), BeforeValidator(as_list)]


class Webhook(BaseModel):
    action: str
    project: _Project
    # ANNOTATIONS_CREATED has a list here, and the other actions one annotation.
    annotation: _Annotations = []
    annotations: _Annotations = []


def json_body() -> Any:
    # Flask insists on the JSON content type, which a web page cannot send to another origin unasked.
    try:
        body = request.get_data() if request.is_json else b""  # one of no stated length is cut off at the limit
        if len(body) >= MAX_BODY_BYTES or sum(map(body.count, b",[{")) > MAX_BODY_VALUES:
            raise RequestEntityTooLarge
        return request.get_json(cache=False)
    except BadRequest, RecursionError:
        raise BadRequest("body: must be valid JSON, nested less than 1,000 deep.") from None
    except RequestEntityTooLarge:
        raise RequestEntityTooLarge(
            f"body: must be under {MAX_BODY_BYTES:,} bytes and {MAX_BODY_VALUES:,} values. Send fewer tasks."
        ) from None
