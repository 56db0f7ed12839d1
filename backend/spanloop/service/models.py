"""A project's models: fitted and published by the worker, and opened by whoever serves them."""

import logging
import shutil
import time

from spanloop.errors import SpanloopError
from spanloop.learning.learner import Learner
from spanloop.service import history
from spanloop.service.store import Store, digest
from spanloop.service.tables import Project
from spanloop.taggers import catalog

logger = logging.getLogger(__name__)

# A request may still be opening the model before last.
_KEPT = 3


def resume(store: Store, project: Project, learner: Learner) -> None:
    """Give the learner the served model. If that is lost, the next refit makes another."""
    if folder := store.served_model(project):
        try:
            tagger = catalog.load(folder, store.settings)
        except SpanloopError as error:
            logger.warning("Project %d: %s Refitting.", project.studio_id, error)
        else:
            if tagger.encoder == learner.tagger.encoder:
                learner.tagger = tagger


def refit(store: Store, project: Project, learner: Learner) -> None:
    """Fit and publish, unless the served model has learned exactly these examples."""
    with store.begin() as db:
        learner.examples = history.examples(db, project)
    learner.labels = list(project.labeling.labels)
    lessons = [
        (key, digest(example.text), example.spans, sorted(example.labels or ()))
        for key, example in sorted(learner.examples.items())
        if example.text.strip()
    ]
    fingerprint = digest(repr((learner.tagger.encoder, learner.labels, lessons))) if lessons else None
    served = learner.tagger.trained and store.model_folder(project, project.fits).is_dir()
    if fingerprint == project.fingerprint and served == bool(lessons):
        return
    store.update(project.id, phase="training")
    began, fits = time.perf_counter(), project.fits + 1
    learner.refit()
    folder = store.model_folder(project, fits)
    if learner.tagger.trained:
        catalog.save(learner.tagger, folder)
    # Readers learn of the folder only from this commit, so they never see half a model.
    store.update(project.id, fits=fits, fingerprint=fingerprint, trained_on=len(learner.examples))
    shutil.rmtree(store.model_folder(project, fits - _KEPT), ignore_errors=True)
    seconds = time.perf_counter() - began
    logger.info("Project %d: model %d learned %d tasks in %.2f s.", project.studio_id, fits, len(lessons), seconds)
