"""A project's models: fitted and published by the worker, and opened by whoever serves them."""

import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from spanloop.errors import SpanloopError, Unavailable
from spanloop.formats.term_lists import TermLists, read_terms
from spanloop.learning.learner import Learner
from spanloop.learning.pool import Entry
from spanloop.service import history, passages
from spanloop.service.challenger import Challenger
from spanloop.service.drafts import draft_in, move_into_place, remove_abandoned
from spanloop.service.fit_process import FitProcess, Job
from spanloop.service.model_calls import held_model, hold_model, release_model
from spanloop.service.removal import remove_old_models
from spanloop.service.store import Store, digest
from spanloop.service.tables import TRAINING, Project
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.text.spans import Example

logger = logging.getLogger(__name__)

# A fit that failed is tried again after this long, or as soon as the examples change.
_RETRY_SECONDS = 300


@dataclass(frozen=True)
class _Fit:
    recipe: tuple[str, ...]  # the settings that shape a model
    fingerprint: str | None  # of those and the examples; None if there is nothing to learn
    tasks: int
    texts: list[Example]
    began: float = field(default_factory=time.monotonic)


class Models:
    def __init__(self, store: Store, project: Project, learner: Learner) -> None:
        self._store, self._project, self._learner = store, project, learner
        self._running: tuple[_Fit, FitProcess] | None = None
        self._failed: _Fit | None = None
        self._failure: str | None = None  # of the last slow fit
        self._challenger = Challenger(store, project)
        self._hashed_terms: tuple[TermLists, str] = {}, ""
        learner.stale = False  # every fit is made here
        remove_abandoned(store.project_folder(project))
        self._resume()

    @property
    def training(self) -> bool:
        return self._running is not None

    @property
    def in_progress(self) -> bool:
        """A slow fit, or a contest."""
        return self.training or self._challenger.running

    @property
    def progress(self) -> float | None:
        return self._running[1].progress if self._running else None

    @property
    def failure(self) -> str | None:
        return self._failure or self._challenger.failure

    def serving(self) -> Tagger:
        """The model that makes the pre-labels."""
        return self._challenger.champion(self._learner.settings) or self._learner.tagger

    def prepare(self, examples: Mapping[int, Example], share: Callable[[Iterable[Entry]], None]) -> Iterator[None]:
        """Keep a fit in this process short. One in a process of its own can take its time."""
        if self._wanted.refits_at_once:
            learned = self._learner.examples if type(self._learner.tagger) is self._wanted else {}
            new = [Entry(key, 0, examples[key].text) for key in examples.keys() - learned]
            share(new)
            yield from self._wanted(self._learner.settings).prepare(entry.text for entry in new)

    def refit(self, project: Project) -> None:
        """Fit and publish, or begin to, unless the served model has learned exactly these examples."""
        learner, fit = self._learner, self._plan(project)
        if self._running and (self._running[0].recipe != fit.recipe or not fit.fingerprint):
            self._stop()
        if self._failed and (
            self._failed.fingerprint != fit.fingerprint or fit.began > self._failed.began + _RETRY_SECONDS
        ):
            self._failed = None
        served = learner.tagger.trained and self._store.model_folder(project, project.fits).is_dir()
        if fit.fingerprint == project.fingerprint and served == bool(fit.fingerprint):
            self._failure = None
        elif self._wanted.refits_at_once or not fit.fingerprint:
            self._fit_here(project, fit)
        elif not (self._running or self._failed):
            parent = self._store.project_folder(project)
            self._running = fit, FitProcess(learner.settings, Job(examples=fit.texts, labels=learner.labels), parent)
        self._challenger.check(fit.texts, learner)

    def use_working_set(self) -> None:
        """Now that it is ready. A project that came with annotations was fitted without it."""
        if self._wanted.refits_at_once and self._learner.study():
            project = self._store.project(self._project.id)
            self._fit_here(project, self._plan(project))
        self._challenger.begin(self._learner)

    def collect(self) -> bool:
        """Publish the slow fit if it has ended, and say whether it had."""
        if not self._running or self._running[1].running:
            return self._challenger.collect()
        (fit, process), project = self._running, self._store.project(self._project.id)
        folder = self._store.model_folder(project, project.fits + 1)
        try:
            process.deliver(folder)
            # Opened first, so that /predict never waits for it.
            self._learner.tagger = hold_model(folder, self._learner.settings)
            self._publish(project, fit)
            if self._learner.tagger.uses_all_cores:
                # Reading them all again would take minutes. They come back as it reads, and a round uses what is ready.
                self._learner.working_set.members = {}
        except Unavailable:
            raise
        except Exception as error:  # a user's tagger may raise anything
            self._failed = replace(fit, began=time.monotonic())
            self._failure = f"The last fit failed, so the model has not changed. {error}"
            logger.error("Project %d: %s", project.studio_id, self._failure)
        finally:
            self._stop()
        return True

    def check_files(self) -> None:
        """Drop the served model if it cannot be opened, so that the next refit makes another."""
        project = self._store.project(self._project.id)
        try:
            if folder := self._store.served_model(project):
                catalog.load(folder, self._learner.settings)
        except catalog.NewerModel:
            raise
        except SpanloopError as error:
            logger.warning("Project %d: %s Refitting.", project.studio_id, error)
            if project.serves_tuned:
                self._challenger.retire(project)
            else:
                shutil.rmtree(self._store.model_folder(project, project.fits), ignore_errors=True)

    def close(self) -> None:
        self._stop()
        self._challenger.close()
        release_model(self._store.model_folder(self._project, 0))

    @property
    def _wanted(self) -> type[Tagger]:
        return catalog.tagger_class(self._learner.settings.tagger)

    def _resume(self) -> None:
        """Give the learner its last model. If that is lost, the next refit makes another."""
        if not self._project.fingerprint:
            return
        folder = self._store.model_folder(self._project, self._project.fits)
        try:
            manifest = catalog.read_manifest(folder)
            if manifest.encoder == self._learner.settings.encoder:
                opened = catalog.load if manifest.tagger == catalog.DEFAULT else held_model
                self._learner.tagger = opened(folder, self._learner.settings)
        except catalog.NewerModel:
            raise
        except Exception as error:  # a user's tagger may raise anything
            logger.warning("Project %d: %s Refitting.", self._project.studio_id, error)

    def _plan(self, project: Project) -> _Fit:
        learner, settings = self._learner, self._learner.settings
        with self._store.snapshot() as db:
            answers = history.answers(db, project.id)
            learner.examples = history.examples(db, project, answers)
            parts = history.by_text(project, learner.examples, answers) + passages.shared_examples(db, project)
        # Without words, or with none of today's labels on offer, a text teaches nothing.
        texts = [part for part in parts if part.text.strip() and (part.labels or set()) & set(project.labeling.labels)]
        learner.labels = list(project.labeling.labels)
        lessons = sorted((digest(one.text), one.spans, sorted(one.labels or ())) for one in texts)
        recipe = catalog.find_tagger(settings.tagger), settings.encoder, settings.features, settings.entity_model
        head_start = self._head_start() if recipe[0] == catalog.DEFAULT and settings.has_head_start else ""
        return _Fit(
            recipe,
            digest(repr((recipe, learner.labels, sorted(learner.examples), lessons, head_start)))
            if lessons or head_start
            else None,
            len(learner.examples),
            texts,
        )

    def _head_start(self) -> str:
        settings = self._learner.settings
        terms = read_terms(settings.terms)
        if terms is not self._hashed_terms[0]:
            self._hashed_terms = terms, digest(ascii(terms))
        return ascii((self._hashed_terms[1], settings.start_model, settings.label_map))

    def _fit_here(self, project: Project, fit: _Fit) -> None:
        learner, folder = self._learner, self._store.model_folder(project, project.fits + 1)
        self._store.update(project.id, phase=TRAINING, progress=None)
        if type(learner.tagger) is not self._wanted or not self._wanted.refits_at_once:
            learner.tagger = self._wanted(learner.settings)
        if fit.fingerprint or learner.tagger.trained:
            learner.tagger.settings = learner.settings  # its head start may have changed
            learner.study()
            learner.tagger.learn(fit.texts, learner.labels)
        if learner.tagger.trained:
            with draft_in(folder.parent) as draft:
                catalog.save(learner.tagger, draft / "model")
                self._store.project(project.id)  # raises if another worker has taken over meanwhile
                move_into_place(draft / "model", folder)
        self._publish(project, fit)
        release_model(folder)

    def _publish(self, project: Project, fit: _Fit) -> None:
        # Readers learn of the folder only from this commit, so they never see half a model.
        fits, self._failure = project.fits + 1, None
        seconds = time.monotonic() - fit.began
        learned = {"fingerprint": fit.fingerprint, "recipe": digest(repr(fit.recipe)), "trained_on": fit.tasks}
        self._store.update(project.id, fits=fits, fit_seconds=seconds, **learned)
        logger.info("Project %d: model %d learned %d tasks in %.2f s.", project.studio_id, fits, fit.tasks, seconds)
        remove_old_models(self._store, project, fits)

    def _stop(self) -> None:
        if self._running:
            self._running[1].close()
            self._running = None
