"""Fine-tuning in the background. A model that wins makes the pre-labels; the default tagger goes on choosing tasks."""

import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from spanloop.learning.contest import Verdict, can_pay, count_words
from spanloop.learning.picks import AUDIT
from spanloop.service import history
from spanloop.service.fit_process import VERDICT, FitProcess, Job
from spanloop.service.model_calls import held_model, hold_model, release_model
from spanloop.service.store import Store, digest
from spanloop.service.tables import RESERVE, Project, QueuedTask, Task
from spanloop.settings import Settings
from spanloop.taggers.base import Tagger
from spanloop.text.spans import Example

logger = logging.getLogger(__name__)

_GROWTH = 1.25  # in labelled words, from one contest to the next
_MOST_OUTDATED = 0.1  # a model stops serving once this share of what it learned has been edited or deleted
_ENTRY = "entry.json"


class _Entry(NamedTuple):
    """What a contest was held on."""

    recipe: list[str]
    lessons: list[str]
    words: int


class Challenger:
    def __init__(self, store: Store, project: Project) -> None:
        self._store, self._project = store, project
        self._running: tuple[_Entry, Settings, FitProcess] | None = None
        record = store.tuned_folder(project, project.contests).parent / _ENTRY
        self._last = _Entry(*json.loads(record.read_bytes())) if record.exists() else None
        self.failure: str | None = None

    def champion(self, settings: Settings) -> Tagger | None:
        project = self._store.project(self._project.id)
        return held_model(self._folder(project.contests), settings) if project.serves_tuned else None

    def consider(self, examples: Sequence[Example], labels: Sequence[str], settings: Settings) -> None:
        """Retire a model that no longer fits the project, and begin a contest if one is due."""
        project, recipe = self._store.project(self._project.id), [settings.encoder, *labels]
        wanted = can_pay(examples, settings)
        if self._running and not (wanted and self._running[0].recipe == recipe):
            self._stop()
        if not wanted:
            self._retire(project)
            return
        lessons = [digest(repr((example.text, example.spans))) for example in examples]
        entry, last = _Entry(recipe, lessons, count_words(examples)), self._last
        outdated = len(set(last.lessons) - set(lessons)) / len(last.lessons) if last and last.recipe == recipe else 1
        if outdated > _MOST_OUTDATED or (project.serves_tuned and not self._folder(project.contests).is_dir()):
            self._retire(project)
        due = not self._last or entry.words >= _GROWTH * self._last.words or (project.serves_tuned and outdated)
        if due and not self._running:
            job = Job(examples=list(examples), labels=list(labels), picked=self._picked())
            self._running = entry, settings, FitProcess(settings, job, self._folder(0).parent)

    def collect(self) -> bool:
        """Act on the verdict if the contest has ended, and say whether it had."""
        if not self._running or self._running[2].running:
            return False
        (self._last, settings, process), project = self._running, self._store.project(self._project.id)
        folder = self._folder(project.contests + 1)
        try:
            process.deliver(folder)
            verdict = _read_verdict(folder)
            if verdict.won:
                hold_model(folder, settings)  # first, so that /predict never waits for it
            self._store.update(project.id, contests=project.contests + 1, serves_tuned=verdict.won)
            (folder.parent / _ENTRY).write_text(json.dumps(self._last), encoding="utf-8")
            shutil.rmtree(self._folder(project.contests), ignore_errors=True)
            if not verdict.won:
                release_model(folder)
            self.failure = None
            logger.info("Project %d: the fine-tuned model %s.", project.studio_id, verdict)
        except Exception as error:
            self.failure = f"Fine-tuning failed, so the model has not changed. {error}"
            logger.error("Project %d: %s", project.studio_id, self.failure)
        finally:
            self._stop()
        return True

    def close(self) -> None:
        self._stop()
        release_model(self._folder(0))

    def _retire(self, project: Project) -> None:
        if self._last or project.serves_tuned:
            self._store.update(project.id, serves_tuned=False)
            self._last = self.failure = None
            release_model(self._folder(0))
            (self._folder(0).parent / _ENTRY).unlink(missing_ok=True)
            shutil.rmtree(self._folder(project.contests), ignore_errors=True)

    def _picked(self) -> list[str]:
        query = select(Task.text).join(QueuedTask, history.task_of(QueuedTask)).filter_by(project_id=self._project.id)
        with self._store.begin() as db:
            texts = db.scalars(query.where(QueuedTask.picked_by.not_in([AUDIT, RESERVE]))).all()
        return [part.text for text in texts for part in self._project.labeling.split(Example(text, ()))]

    def _folder(self, number: int) -> Path:
        return self._store.tuned_folder(self._project, number)

    def _stop(self) -> None:
        if self._running:
            self._running[2].close()
            self._running = None


def last_verdict(store: Store, project: Project) -> Verdict | None:
    try:
        return _read_verdict(store.tuned_folder(project, project.contests))
    except FileNotFoundError:
        return None


def _read_verdict(folder: Path) -> Verdict:
    return Verdict(**json.loads((folder / VERDICT).read_bytes()))
