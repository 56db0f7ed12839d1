"""Fine-tuning in the background. A model that wins makes the pre-labels; the default tagger goes on choosing tasks."""

import json
import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from spanloop.errors import SpanloopError, Unavailable
from spanloop.learning.contest import Verdict, can_pay, count_words
from spanloop.learning.learner import Learner
from spanloop.learning.picks import AUDIT
from spanloop.service import history, passages
from spanloop.service.fit_process import VERDICT, FitProcess, Job
from spanloop.service.model_calls import held_model, hold_model, release_model
from spanloop.service.store import Store, digest
from spanloop.service.tables import RESERVE, Project, QueuedTask, Task
from spanloop.settings import Settings
from spanloop.taggers.base import Tagger
from spanloop.taggers.catalog import NewerModel
from spanloop.text.spans import Example

logger = logging.getLogger(__name__)

_GROWTH = 1.25  # in labelled words, from one contest to the next
_MOST_OUTDATED = 0.1  # a model stops serving once this share of what it learned has been edited or deleted
_RETRY_SECONDS = 3600
_ENTRY = "entry.json"

# The projects that are holding a contest. There is room for one.
_holding: set[int] = set()


class _Entry(NamedTuple):
    """What a contest was held on."""

    recipe: list[str]
    lessons: dict[str, str]  # hashes of each text and its spans
    words: int


class Challenger:
    def __init__(self, store: Store, project: Project) -> None:
        self._store, self._project = store, project
        self._running: tuple[_Entry, Settings, FitProcess] | None = None
        self._last: _Entry | None = None
        self._due: tuple[_Entry, list[Example]] | None = None
        self._paused_until = 0.0
        self.failure: str | None = None
        with suppress(OSError, TypeError, ValueError):  # without it, the contest is held again
            self._last = _Entry(*json.loads((self._folder(project.contests) / _ENTRY).read_bytes()))

    @property
    def running(self) -> bool:
        return self._running is not None

    def champion(self, settings: Settings) -> Tagger | None:
        if (project := self._store.project(self._project.id)).serves_tuned:
            try:
                return held_model(self._folder(project.contests), settings)
            except NewerModel:
                raise
            except SpanloopError as error:
                logger.warning("Project %d: %s The default tagger serves meanwhile.", project.studio_id, error)
                self.retire(project)
        return None

    def check(self, examples: Sequence[Example], learner: Learner) -> None:
        """Retire a model that no longer fits the project, and note whether a contest is due."""
        self._due = None
        project, settings = self._store.project(self._project.id), learner.settings
        wanted, recipe = can_pay(examples, settings), [settings.encoder, *learner.labels]
        if self._running and not (wanted and self._running[0].recipe == recipe):
            self._stop()
        if not wanted:
            self.retire(project)
            self.failure = None
            return
        lessons = {digest(example.text): digest(repr(example.spans)) for example in examples}
        old = self._last.lessons if self._last and self._last.recipe == recipe else {}
        if not old or len(old.items() - lessons.items()) > _MOST_OUTDATED * len(old):
            self.retire(project)
        entry = _Entry(recipe, lessons, count_words(examples))
        holds_deleted_text = project.serves_tuned and old.keys() - lessons.keys()
        if not self._last or entry.words >= _GROWTH * self._last.words or holds_deleted_text:
            self._due = entry, list(examples)

    def begin(self, learner: Learner) -> None:
        """Once the working set is ready, so that the default tagger competes with all that it has."""
        if self._due and not _holding and time.monotonic() >= self._paused_until:
            (entry, examples), self._due, unlabelled = self._due, None, learner.working_set.excerpts
            job = Job(examples=examples, labels=learner.labels, picked=self._picked(), unlabelled=unlabelled)
            self._running = entry, learner.settings, FitProcess(learner.settings, job, self._folder(0).parent)
            _holding.add(self._project.id)

    def collect(self) -> bool:
        """Act on the verdict if the contest has ended, and say whether it had."""
        if not self._running or self._running[2].running:
            return False
        (entry, settings, process), project = self._running, self._store.project(self._project.id)
        folder = self._folder(project.contests + 1)
        try:
            process.deliver(folder)
            (folder / _ENTRY).write_text(json.dumps(entry), encoding="utf-8")
            if (verdict := _read_verdict(folder)).won:
                hold_model(folder, settings)  # first, so that /predict never waits for it
            self._store.update(project.id, contests=project.contests + 1, serves_tuned=verdict.won)
            shutil.rmtree(self._folder(project.contests), ignore_errors=True)
            if not verdict.won:
                release_model(folder)
            self._last, self.failure = entry, None
            logger.info("Project %d: the fine-tuned model %s.", project.studio_id, verdict)
        except Unavailable:
            raise
        except Exception as error:  # such as a GPU that is out of memory
            self._paused_until = time.monotonic() + _RETRY_SECONDS
            self.failure = f"Fine-tuning failed, and is tried again in an hour. {error}"
            logger.error("Project %d: %s", project.studio_id, self.failure)
        finally:
            self._due = None
            self._stop()
        return True

    def close(self) -> None:
        self._stop()
        release_model(self._folder(0))

    def retire(self, project: Project) -> None:
        if self._last or project.serves_tuned:
            self._store.update(project.id, serves_tuned=False)
            self._last = None
            release_model(self._folder(0))
            shutil.rmtree(self._folder(project.contests), ignore_errors=True)

    def _picked(self) -> list[str]:
        query = select(Task.text).join(QueuedTask, history.task_of(QueuedTask))
        query = query.where(QueuedTask.picked_by.not_in([AUDIT, RESERVE]))
        with self._store.begin() as db:
            project = db.get_one(Project, self._project.id)
            return [
                part.text
                for one in [project, *passages.partners(db, project)]
                for text in db.scalars(query.where(Task.project_id == one.id))
                for part in one.labeling.split(Example(text, ()))
            ]

    def _folder(self, number: int) -> Path:
        return self._store.tuned_folder(self._project, number)

    def _stop(self) -> None:
        if self._running:
            self._running[2].close()
            self._running = None
            _holding.discard(self._project.id)


def last_verdict(store: Store, project: Project) -> Verdict | None:
    try:
        return _read_verdict(store.tuned_folder(project, project.contests))
    except OSError, ValueError:
        return None


def _read_verdict(folder: Path) -> Verdict:
    return Verdict(**json.loads((folder / VERDICT).read_bytes()))
