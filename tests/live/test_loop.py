"""The loop against a real Label Studio, through its API."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from spanloop.formats.labeling import write_config
from spanloop.service import history
from spanloop.service.tables import Prelabel
from spanloop.studio.wiring import TITLE
from spanloop.text.metrics import count_edits
from spanloop.text.spans import Example, Span
from tests.corpus import LABELS, sentences
from tests.live.harness import Project


@pytest.mark.service
def test_tasks_come_from_the_queue_and_edits_move_the_weights(project):
    start = project.status()
    assert start.model_folder is None and len(start.queue) > 20
    assert start.experts == pytest.approx(dict.fromkeys(start.experts, 1 / 3))

    edits = 0
    for number in range(32):
        expected = project.settle().queue[0]
        [task] = project.label(1)
        assert task["id"] == expected
        assert bool(task["predictions"]) == (number > 0)
        edits += count_edits(project.shown(task), project.truth[task["id"]].spans) if number else 0

    end = project.status()
    assert (end.labelled, end.edits, end.rounds, end.problems) == (32, edits, 2, [])
    assert not {"nobody", "reserve"} & end.picked_by.keys()
    assert sum(end.experts.values()) == pytest.approx(1)
    assert end.experts != pytest.approx(start.experts)
    with project.backend.store.begin() as db:
        entry = db.query(Prelabel).filter_by(task_id=task["id"]).order_by(Prelabel.id).all()[-1]
    assert entry.spans == project.shown(task) and entry.served_at and entry.picked_by in end.picked_by


@pytest.mark.service
def test_a_skip_is_no_example_but_an_empty_answer_is(project):
    project.label(2)
    skipped = project.next_task()
    project.submit(skipped, project.shown(skipped), was_cancelled=True)
    empty = project.next_task()
    project.submit(empty, [])
    status = project.wait(lambda status: status.trained_on == 3)
    assert status.skipped == 1 and skipped["id"] not in status.queue
    assert skipped["id"] not in project.learned()
    assert project.learned()[empty["id"]] == ()


def test_converted_predictions_count_only_once_a_person_updates_them(project):
    project.label(2)
    before = project.settle()
    chosen = [task_id for task_id in project.truth if task_id not in [*before.queue, *project.learned()]][:3]
    project.action("retrieve_tasks_predictions", chosen)
    assert "Created 3" in project.action("predictions_to_annotations", chosen)["detail"]
    after = project.settle()
    assert (after.labelled, after.model_version) == (2, before.model_version)

    [task] = project.studio.tasks(project.project_id, chosen[:1])
    project.studio.call("PATCH", f"/api/annotations/{task.annotations[0].id}/", {"result": []})
    project.wait(lambda status: status.trained_on == 3)


def test_the_queue_is_refilled_when_its_rows_are_converted(project):
    project.label(2)
    converted = project.settle().queue
    project.action("predictions_to_annotations", converted, model_version=TITLE)
    status = project.wait(lambda status: len(status.queue) > 20 and not set(status.queue) & set(converted))
    assert status.labelled == 2


@pytest.mark.service
def test_picks_that_are_held_without_our_knowing_do_not_stop_the_rounds(project):
    project.label(1)
    queue = project.settle().queue
    for task_id in queue[:9]:
        draft = project.studio.call("POST", f"/api/tasks/{task_id}/drafts", {"result": []})
        project.studio.call("PATCH", f"/api/drafts/{draft['id']}/", {"was_postponed": True})
    from_reserve, *later = (task["id"] for task in project.label(3))
    picks = project.picks()
    assert from_reserve in queue[9:] and [picks[task_id].round for task_id in later] == [1, 1]


def test_our_own_sync_asks_for_no_predictions(site, backend):
    project = Project(site, backend, evaluate_predictions_automatically=True).connect()
    project.label(1)
    added = project.add(sentences(5, seed=9))
    project.wait(lambda status: status.tasks == 85 and status.phase == "idle")
    with backend.store.begin() as db:
        assert not db.query(Prelabel).filter(Prelabel.task_id.in_(added), Prelabel.served_at > 0).count()


@pytest.mark.service
def test_edits_and_deletions_are_unlearned(site, backend):
    project = Project(site, backend, [Example("Zork sleeps", (Span(0, 4, "PER"),)), *sentences(3)]).connect()
    first = min(project.truth)

    def labels():
        project.settle()
        [prediction] = project.predict("Zork sleeps")
        return prediction and [region["value"]["labels"][0] for region in prediction["result"]]

    annotation = project.answer(first)
    assert labels() == ["PER"]
    result = project.labeling.page(["Zork sleeps"]).result_of([Span(0, 4, "ORG")], "x")
    project.studio.call("PATCH", f"/api/annotations/{annotation['id']}/", {"result": result})
    assert labels() == ["ORG"]
    project.studio.call("DELETE", f"/api/annotations/{annotation['id']}/")
    assert labels() == []
    assert project.status().model_folder is None

    project.answer(first)
    assert labels() == ["PER"]
    project.action("delete_tasks", [first])
    status = project.wait(lambda status: status.tasks == 3 and not status.model_folder)
    assert first not in status.queue


def test_an_annotation_of_text_that_was_since_edited_is_left_out(project):
    [task] = project.label(1)
    project.studio.call("PATCH", f"/api/tasks/{task['id']}/", {"data": {"text": "Something else altogether"}})
    status = project.hint()
    assert status.labelled == 0 and "changed after" in str(status.problems)


@pytest.mark.service
def test_existing_annotations_are_learned_on_connecting(site, backend):
    project = Project(site, backend)
    done = list(project.truth)[:12]
    for task_id in done:
        project.answer(task_id)
    status = project.connect().status()
    assert project.learned() == {task_id: project.truth[task_id].spans for task_id in done}
    assert (status.trained_on, status.edits) == (12, 0)
    assert not set(done) & set(status.queue)
    # Quick View shows a queue row, so it has pre-labels of its own.
    assert any(task.predictions[0].result for task in project.studio.tasks(project.project_id, status.queue))


@pytest.mark.service
def test_a_burst_is_merged_and_a_repeat_trains_nothing(project):
    for webhook in project.studio.call("GET", "/api/webhooks/", project=project.project_id):
        project.studio.call("DELETE", f"/api/webhooks/{webhook['id']}/")
    done = list(project.truth)[:20]
    for task_id in done:
        project.answer(task_id)

    def announce(task_id):
        body = {"action": "ANNOTATION_CREATED", "project": {"id": project.project_id}}
        return project.backend.post("/webhook", body | {"annotation": {"id": 1, "task": task_id}}).status_code

    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(announce, done)) == {200}
    version = project.wait(lambda status: status.trained_on == 20).model_version
    assert project.stored.fits < 10
    assert project.hint("START_TRAINING").model_version == project.hint("PROJECT_UPDATED").model_version == version


def test_a_batch_is_answered_in_order_and_a_reopened_task_by_the_new_model(project):
    project.teach(35)
    texts = (
        "Nokia opened an office in Oslo yesterday.",
        "It rained yesterday, so we left the map indoors.",
        "Alice flew to Oslo yesterday.",
    )
    found = [[region["value"]["text"] for region in one["result"]] for one in project.predict(*texts)]
    assert found == [["Nokia", "Oslo"], [], ["Alice", "Oslo"]]

    first, queue = project.next_task(), project.settle().queue
    project.teach(1)
    again, status = project.next_task(), project.settle()
    assert again["id"] == first["id"] and status.queue[: len(queue) // 3] == queue[: len(queue) // 3]
    assert first["predictions"][0]["model_version"] != again["predictions"][0]["model_version"] == status.model_version


@pytest.mark.service
def test_of_several_annotations_the_ground_truth_is_learned_and_else_the_latest(project):
    task_id = min(project.truth)
    first, _ = (project.answer(task_id, [Span(0, 2, label)]) for label in ("PER", "ORG"))
    assert project.settle().labelled == 1 and project.learned() == {task_id: (Span(0, 2, "ORG"),)}
    project.studio.call("PATCH", f"/api/annotations/{first['id']}/", {"ground_truth": True})
    project.answer(task_id, [Span(0, 2, "LOC")])
    assert project.settle().labelled == 1 and project.learned() == {task_id: (Span(0, 2, "PER"),)}


def test_a_webhook_is_not_believed(project):
    forged = {
        "id": 5,
        "task": min(project.truth),
        "result": project.labeling.page(["x"]).result_of([Span(0, 1, "PER")], "x"),
    }
    body = {"action": "ANNOTATION_CREATED", "project": {"id": project.project_id}, "annotation": forged}
    assert project.backend.post("/webhook", body).status_code == 200
    assert project.settle().labelled == 0


def test_a_resumed_draft_is_compared_with_what_it_began_from(project):
    project.label(3)
    task = project.next_task()
    # No parent and no region of ours: all that is left to go by is the time.
    project.submit(task, [], parent_prediction=None)
    project.wait(lambda status: status.labelled == 4)
    with project.backend.store.begin() as db:
        answer = history.answers(db, project.stored.id)[task["id"]]
    assert answer.edits == len(project.shown(task))


@pytest.mark.service
def test_projects_are_separate_and_use_their_own_names(site, backend, project):
    config = """<View><Text name="body" value="$note"/><Choices name="mood" toName="body"><Choice value="ok"/></Choices>
        <Labels name="ents" toName="body"><Label value="Place of birth" alias="BORN"/></Labels></View>"""
    text = "😀 Hi\r\nfrom\r\n北京 and Oslo"
    other = Project(site, backend, [Example(text, (Span(12, 14, "Place of birth"),))], config).connect()
    other.answer(min(other.truth))
    other.wait(lambda status: status.trained_on == 1)

    [region] = other.predict(text)[0]["result"]
    assert (region["from_name"], region["to_name"]) == ("ents", "body")
    assert region["value"] == {"start": 12, "end": 14, "text": "北京", "labels": ["BORN"]}
    assert project.status().labelled == 0 and project.predict(text) == [[]]


@pytest.mark.service
def test_one_bad_task_does_not_stop_the_project(project):
    bad, blank = list(project.truth)[:2]
    project.studio.call("PATCH", f"/api/tasks/{bad}/", {"data": {"text": {"not": "text"}}})
    project.studio.call("PATCH", f"/api/tasks/{blank}/", {"data": {"text": " "}})
    project.answer(blank, [])
    project.answer(
        list(project.truth)[2],
        result=[{"from_name": "label", "value": {"start": "x", "labels": ["PER"]}, "type": "labels"}],
    )
    status = project.hint()
    assert status.trained_on == 2 and bad not in status.queue
    unreadable, misplaced = status.problems
    assert f"{bad}: Its $text is an object" in unreadable and "do not lie within" in misplaced
    assert [bool(result) for result in project.predict("Bob flew to Oslo", None, "")] == [True, False, True]


@pytest.mark.service
def test_tasks_imported_later_are_queued_and_the_pool_can_run_dry(site, backend):
    project = Project(site, backend, []).connect()
    added = project.add(sentences(4))
    project.wait(lambda status: sorted(status.queue) == added)
    project.label(4)
    assert project.settle().queue == []


def test_deleted_queue_rows_are_written_again(project):
    queue = project.status().queue
    project.action("delete_tasks_predictions", queue)
    assert project.hint().queue == queue
    assert all(task.predictions for task in project.studio.tasks(project.project_id, queue))
    assert project.next_task()["id"] == queue[0]


@pytest.mark.service
def test_a_label_added_midway_is_learned(project):
    project.label(3)
    project.configure(write_config([*LABELS, "FOOD"]))
    [task_id] = project.add([Example("We ate pizza", (Span(7, 12, "FOOD"),))])
    project.settle()
    project.answer(task_id)
    project.wait(lambda status: status.trained_on == 4)
    assert project.predict("We ate pizza")[0]["result"][-1]["value"]["labels"] == ["FOOD"]
