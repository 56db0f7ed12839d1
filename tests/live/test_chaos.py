"""For a long run: pytest tests/live/test_chaos.py -s --faults 200 [--workers] [--fault-seed N]"""

import time
from collections import Counter
from dataclasses import replace

import pytest

import spanloop
from benchmarks.services import PASSWORD
from benchmarks.stack import Backend
from spanloop.learning.forecasters import make_forecaster
from spanloop.learning.picks import settled_rounds
from spanloop.service.tables import QueuedTask
from spanloop.studio.wiring import TITLE
from tests.corpus import sentences
from tests.live.chaos import Chaos, Labeller, Webhooks
from tests.live.harness import Project, eventually


def exported(project):
    """The latest answer to each task, read without any of the sync's code."""
    answers = {}
    for task in project.call("GET", "/export", exportType="JSON"):
        if saved := [one for one in task["annotations"] if not one["was_cancelled"]]:
            result = max(saved, key=lambda one: one["updated_at"])["result"]
            answers[task["id"]] = tuple(project.page(task).answer(result).spans)
    return answers


@pytest.mark.service
def test_nothing_is_lost_whatever_is_killed(site, tmp_path, request):
    more, seed = request.config.option.faults, request.config.option.fault_seed
    with Backend(site, tmp_path, workers=2, sync_seconds=5, batch=5, working_set_words=2000) as backend:
        webhooks = Webhooks(backend.port)
        project = Project(site, backend, sentences(200 + 10 * more)).connect(webhooks.url)
        project.label(10)
        chaos, labeller = Chaos(site, backend, webhooks, seed), Labeller(project, seed)
        labeller.start()
        try:
            for name in (plan := chaos.plan(more)):
                # Most faults should meet a backend that is at work, and not one that is still starting.
                if name.startswith("kill") and chaos.rng.random() < 0.8:
                    fits = project.stored.fits
                    eventually(lambda fits=fits: project.stored.fits > fits)
                time.sleep(chaos.rng.random() * 0.7)
                chaos.faults[name][0]()
            # In a short run, every answer so far may have fallen in an outage, and had no pre-labels to correct.
            eventually(lambda: any(labeller.shown.get(key) is not None for key in project.picks()))
        finally:
            labeller.stopping = True
            labeller.join()

        began, truth = time.monotonic(), exported(project)
        project.wait(lambda status: status.trained_on == len(truth) and project.learned() == truth)
        status = project.wait(lambda status: status.phase == "idle" and not status.problems)
        seconds = time.monotonic() - began

        picks = project.picks()
        with backend.store.begin() as db:
            scores = {row.task_id: row.score for row in db.query(QueuedTask)}
        # Two rounds at once, or half of one, would show in the sizes and the places.
        assert Counter(pick.round for pick in picks.values()) == dict.fromkeys(range(len(picks) // 5), 5)
        assert len({scores[key] for key in picks}) == len(picks)
        witnessed = {
            key: replace(pick, edits=labeller.edits(key, truth[key]) if key in truth else None)
            for key, pick in picks.items()
            if labeller.shown.get(key) is not None
        }
        assert witnessed and witnessed == {key: picks[key] for key in witnessed}
        rounds = settled_rounds((picks | witnessed).values(), status.experts)
        weights = make_forecaster(backend.settings).weights(list(status.experts), rounds)
        assert rounds and status.experts == pytest.approx(weights)

        text = "Alice flew from Lima to Oslo this morning."
        [prediction], [spans] = project.predict(text), spanloop.load(status.model_folder).tag([text])
        assert prediction["model_version"] == status.model_version
        assert spans and project.labeling.page([text]).answer(prediction["result"]).spans == spans

        rows = site.api.call("GET", "/api/predictions/", project=project.project_id)
        queue = {row["task"] for row in rows if row["model_version"] == TITLE}
        assert len(status.queue) > 11 and set(status.queue) <= queue <= scores.keys()
        assert set(status.queued_by.values()) - {"reserve"} and project.next_task()["id"] in status.queue

    print(  # noqa: T201
        f"{len(plan)} faults: {dict(Counter(plan))}\n{labeller.acts} acts, {len(truth)} answers, {len(rounds)} rounds, "
        f"{len(witnessed)} rewards checked; caught up {seconds:.1f} s after the last"
    )
    log = backend.log.read_text()
    private = site.token, PASSWORD, "backend-password", *(example.text for example in project.examples)
    assert not [secret for secret in private if secret in log] and "Traceback" not in log, log[-5000:]
