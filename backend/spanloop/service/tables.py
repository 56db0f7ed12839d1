"""What is stored. Tasks and annotations mirror Label Studio; picks and pre-labels are known only here.

Times are seconds since the epoch. A change to these tables needs a migration.
"""

import secrets
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    JSON,
    BigInteger,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    String,
    TypeDecorator,
    UniqueConstraint,
    literal_column,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from spanloop.formats.labeling import Labeling, parse_config
from spanloop.text.spans import Span

# Random tasks at the very end of the queue, which are served only when the picks run out.
RESERVE = "reserve"

# The phases of a project that others act on.
IDLE, SYNCING, TRAINING, FAILING = "idle", "syncing", "training", "waiting to retry"

# An annotation's `text_hash` while its text is read anew, after a change of config that did not move its spans.
CARRIED_OVER = ""


# SQLite numbers rows by itself only in an INTEGER, which there has 64 bits.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")


class Kind(StrEnum):
    ANSWER = "answer"
    SKIP = "skip"
    CONVERTED = "converted"  # a prediction that no person has looked at


class Topic(StrEnum):
    TASK = "task"  # `subject` is a task that changed
    ANNOTATION = "annotation"  # `subject` is an annotation that was deleted
    PROJECT = "project"  # anything may have changed
    QUEUE = "queue"  # `subject` is a queued task that was served
    MODEL = "model"  # the served model could not be opened


class Spans(TypeDecorator[list[Span]]):
    impl, cache_ok = JSON, True

    def process_bind_param(self, value: Sequence[Span] | None, dialect: Dialect) -> Any:
        return [[span.start, span.end, span.label, span.score] for span in value or ()]

    def process_result_value(self, value: Any, dialect: Dialect) -> list[Span]:
        return [Span(*fields) for fields in value or ()]


class Chances(TypeDecorator[NDArray[np.float32]]):
    impl, cache_ok = LargeBinary, True

    def process_bind_param(self, value: NDArray[np.float32] | None, dialect: Dialect) -> bytes:
        return np.asarray(() if value is None else value, "<f2").tobytes()

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> NDArray[np.float32]:
        return np.frombuffer(value or b"", "<f2").astype(np.float32)


class AnyText(TypeDecorator[str]):
    """PostgreSQL's own text cannot hold a NUL, and a task's can."""

    impl, cache_ok = LargeBinary, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes:
        return (value or "").encode()

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str:
        return (value or b"").decode()


class Table(DeclarativeBase):
    type_annotation_map = {  # noqa: RUF012
        float: Double,
        list[Span]: Spans,
        list[str]: JSON,
        dict[str, Any]: JSON(none_as_null=True),
    }


def _project_key() -> Mapped[int]:
    return mapped_column(ForeignKey("projects.id"), primary_key=True)


def _index_where(name: str, condition: str) -> Index:
    return Index(name, "project_id", "id", sqlite_where=text(condition), postgresql_where=text(condition))


class Project(Table):
    __tablename__ = "projects"
    __table_args__ = (UniqueConstraint("studio_id", "created"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    # A new Label Studio counts its projects from 1 again, so the creation time is part of the identity.
    studio_id: Mapped[int] = mapped_column(BigInteger)
    created: Mapped[int] = mapped_column(BigInteger)
    # Keeps version strings unique if this database is ever started afresh.
    tag: Mapped[str] = mapped_column(default=lambda: secrets.token_hex(3))
    title: Mapped[str] = mapped_column(default="")
    label_config: Mapped[str]
    params: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # Those over the backend's own settings, as the worker last applied them. `status` may run in another environment.
    applied_settings: Mapped[dict[str, Any] | None]

    active: Mapped[bool] = mapped_column(default=True)
    missing_since: Mapped[float | None]  # when it was found to be deleted in Label Studio
    backend_id: Mapped[int | None]  # set once the wiring is finished
    queue_title: Mapped[str | None]  # the version of queue rows; None while the order is not ours to set
    previous_settings: Mapped[dict[str, Any] | None]

    synced_until: Mapped[float | None]  # by Label Studio's clock
    tidy_mark: Mapped[dict[str, Any] | None]  # see tidying.py
    working_set_start: Mapped[float] = mapped_column(default=0.0)
    fits: Mapped[int] = mapped_column(default=0)
    fingerprint: Mapped[str | None]  # of what the served model learned; None if there is no model
    recipe: Mapped[str] = mapped_column(default="")  # a hash of the settings that shaped it
    trained_on: Mapped[int] = mapped_column(default=0)
    fit_seconds: Mapped[float | None]  # of the last fit
    round_seconds: Mapped[float | None]  # of the last choice of a batch
    contests: Mapped[int] = mapped_column(default=0)  # between the default tagger and a fine-tuned model
    serves_tuned: Mapped[bool] = mapped_column(default=False)
    source_id: Mapped[int | None]  # the project whose passages its tasks are

    phase: Mapped[str] = mapped_column(default="waiting for the worker")
    progress: Mapped[float | None]  # of the phase, from 0 to 1
    notice: Mapped[str | None]  # about the wiring
    error: Mapped[str | None]  # the worker's last failure, until it has caught up
    last_error: Mapped[str | None]  # the same, kept
    last_error_at: Mapped[float | None]

    @property
    def disconnecting(self) -> bool:
        return not self.active and self.backend_id is not None and not self.missing_since

    @property
    def version_prefix(self) -> str:
        return f"spanloop-{self.tag}-"

    @property
    def model_version(self) -> str:
        return f"{self.version_prefix}{self.fits}" + (f"-tuned-{self.contests}" if self.serves_tuned else "")

    @property
    def model_kind(self) -> str:
        """Models of one kind are alike in how far their confidence can be trusted."""
        return "tuned" if self.serves_tuned else self.recipe

    @property
    def labeling(self) -> Labeling:
        return parse_config(self.label_config)


class Task(Table):
    __tablename__ = "tasks"
    __table_args__ = (
        Index("tasks_ring", "project_id", "in_pool", "position"),
        _index_where("tasks_unread", "updated_at = 0"),
        _index_where("tasks_left_out", "problem IS NOT NULL"),
    )

    project_id: Mapped[int] = _project_key()
    id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    position: Mapped[float]
    in_pool: Mapped[bool]  # readable, and with no annotation of any kind
    updated_at: Mapped[float]
    problem: Mapped[str | None]
    text_hash: Mapped[str]
    origins: Mapped[list[str]]  # for each of `contents`, a hash of the address that it was fetched from
    # Last, so that reading the other columns never walks through a long text.
    text: Mapped[str] = mapped_column(AnyText)
    contents: Mapped[list[Any] | None] = mapped_column(JSON(none_as_null=True))  # None if they are just the text


# A task that must be read again, under a changed config. With the 0 as a parameter, its index would not be used.
UNREAD = Task.updated_at == literal_column("0")


class Annotation(Table):
    __tablename__ = "annotations"
    __table_args__ = (Index("annotations_task", "project_id", "task_id"),)

    project_id: Mapped[int] = _project_key()
    id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    task_id: Mapped[int] = mapped_column(BigInteger)
    annotator: Mapped[int | None]
    kind: Mapped[Kind] = mapped_column(String)
    ground_truth: Mapped[bool]
    spans: Mapped[list[Span]]
    beside: Mapped[bool]  # it answers other controls, and none of ours
    misplaced: Mapped[int]  # regions that do not lie within the text
    # The text, the labels on offer and the object tags that they marked, when it was last saved.
    text_hash: Mapped[str]
    labels: Mapped[list[str]]
    sources: Mapped[list[str]]
    updated_at: Mapped[float]
    lead_time: Mapped[float | None]
    prelabel_id: Mapped[int | None] = mapped_column(BigInteger)  # what the annotator started from, if it was ours
    blind: Mapped[bool] = mapped_column(default=False)  # those were hidden
    edits: Mapped[int | None]  # spans added or removed
    relabelled: Mapped[int | None]  # words whose label changed


class Prelabel(Table):
    __tablename__ = "prelabels"
    __table_args__ = (Index("prelabels_task", "project_id", "task_id"),)

    id: Mapped[int] = mapped_column(_SERIAL, primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    task_id: Mapped[int] = mapped_column(BigInteger)
    model_version: Mapped[str]
    model_kind: Mapped[str]
    hidden: Mapped[bool]  # it is of a blind audit, and was sent with no spans
    text_hash: Mapped[str]
    spans: Mapped[list[Span]]
    doubt: Mapped[NDArray[np.float32]] = mapped_column(Chances)  # the model's, for each word
    picked_by: Mapped[str | None]
    served_at: Mapped[float | None]  # None for the copy in a queue row, which only Quick View shows


class QueuedTask(Table):
    """A pick, and its row in Label Studio's queue."""

    __tablename__ = "picks"

    project_id: Mapped[int] = _project_key()
    task_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    round: Mapped[int | None]  # None in the reserve
    picked_by: Mapped[str]
    credit: Mapped[dict[str, Any]] = mapped_column(default=dict)
    words: Mapped[int]
    score: Mapped[float]
    written: Mapped[bool] = mapped_column(default=False)
    served_at: Mapped[float | None]


class StoredReport(Table):
    """What the last assessment found. It holds no task text, and can be made again."""

    __tablename__ = "reports"

    project_id: Mapped[int] = _project_key()
    stamp: Mapped[str]  # of the model and the pool that it is about
    body: Mapped[dict[str, Any]]


class Hint(Table):
    """Something that the worker should look at. It never believes a webhook, but asks Label Studio."""

    __tablename__ = "hints"
    __table_args__ = (Index("hints_project", "project_id"),)

    id: Mapped[int] = mapped_column(_SERIAL, primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    topic: Mapped[Topic] = mapped_column(String)
    subject: Mapped[int | None] = mapped_column(BigInteger)
