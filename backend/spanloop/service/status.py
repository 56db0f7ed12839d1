"""Where a project stands, read from the store alone."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, date, datetime
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from spanloop.learning.caveats import caveats
from spanloop.learning.contest import CHALLENGER
from spanloop.learning.forecasters import make_forecaster
from spanloop.learning.picks import AUDIT, settled_rounds
from spanloop.learning.timing import fit_cost
from spanloop.quality.choosing import Choosing, Weights, Work, compare, weights_over_time
from spanloop.quality.estimate import Estimate
from spanloop.quality.stopping import Advice
from spanloop.service import history
from spanloop.service.challenger import last_verdict
from spanloop.service.leases import count_workers
from spanloop.service.removal import purge_time
from spanloop.service.reports import Suspect, read_report, suspects
from spanloop.service.store import Store
from spanloop.service.tables import RESERVE, Annotation, Kind, Project, QueuedTask, Task
from spanloop.strategies import expert_names
from spanloop.taggers import catalog


class Activity(NamedTuple):
    phase: str
    progress: float | None


class Status(BaseModel):
    """docs/commands.md explains each field."""

    project: int
    title: str
    phase: str
    progress: float | None
    tasks: int
    labelled: int
    skipped: int
    edits: int
    seconds: dict[str, float] | None
    tagger: str
    fine_tuning: str | None
    model_version: str
    model_folder: str | None
    trained_on: int
    rounds: int
    forecaster: str
    experts: dict[str, float]
    picked_by: dict[str, int]
    queue: list[int]
    queued_by: dict[int, str]
    choosing: Choosing
    weights_over_time: Weights
    blind_audits: bool
    assessed: int
    quality: Estimate | None
    advice: Advice | None
    suspected_tasks: int
    suspects: list[Suspect]
    problems: list[str]
    last_error: str | None
    last_error_at: datetime | None


def _unlearned(db: Session, project: Project, answers: Mapping[int, Annotation]) -> Iterator[str]:
    """People's work that the model cannot use as it is."""
    labeling = project.labeling
    yield from (f"The tag {reason}, so it is left alone." for reason in labeling.ignored)
    if unknown := {span.label for answer in answers.values() for span in answer.spans} - set(labeling.labels):
        yield f"Annotations use labels that the config lacks, which are not learned: {sorted(unknown)}."
    if misplaced := {task_id: answer.misplaced for task_id, answer in answers.items() if answer.misplaced}:
        yield (
            f"{sum(misplaced.values())} span(s), such as in task {min(misplaced)}, do not lie within their text. "
            "Only the part that does is learned."
        )
    answered = history.task_ids_with(Kind.ANSWER, project.id)
    if outdated := set(db.scalars(answered)) - answers.keys():
        yield (
            f"The text of {len(outdated)} task(s), such as {min(outdated)}, changed after they were annotated. "
            "Check their spans and click Update, and they are learned again."
        )


def _choosing(
    answers: Mapping[int, Annotation], queued: Mapping[int, tuple[str, int]], experts: Collection[str]
) -> Choosing:
    def work(pickers: Collection[str]) -> list[Work]:
        # Without pre-labels a task takes longer.
        return [
            Work(queued[key][1], answer.edits, None if answer.blind else answer.lead_time)
            for key, answer in answers.items()
            if answer.edits is not None and key in queued and queued[key][0] in pickers
        ]

    return compare(work(experts), work([AUDIT, RESERVE]))


def _phase_of(store: Store, project: Project) -> str:
    if due := purge_time(store, project):
        return f"deleted in Label Studio; its data here is kept until {date.fromtimestamp(due)}"
    if not project.active:
        return "disconnected"
    if count_workers(store):
        return project.phase
    return "no worker running" if store.settings.redis_url else "backend not running"


def activity_of(store: Store, project: Project) -> Activity:
    phase = _phase_of(store, project)
    return Activity(phase, project.progress if phase == project.phase else None)


def status_of(store: Store, project: Project, read_texts: bool = True) -> Status:
    """Without `read_texts` it is quicker, and does not tell of spans that the tagger cannot learn as they are."""
    settings = store.applied_settings(project)
    experts = expert_names(settings)
    with store.snapshot() as db:
        answers = history.answers(db, project.id)
        picks = history.picks(db, project.id, answers)
        rounds, cost = settled_rounds(picks.values(), experts), fit_cost(history.timings(answers, picks).values())
        picked = select(QueuedTask.task_id, QueuedTask.picked_by, QueuedTask.words).filter_by(project_id=project.id)
        queued = {key: (picker, words) for key, picker, words in db.execute(picked)}
        queue = {pick.task_id: pick.picked_by for pick in history.open_picks(db, project.id) if pick.written}
        report, forecaster = read_report(db, project), make_forecaster(settings)
        skips = history.task_ids_with(Kind.SKIP, project.id)
        faults = select(Task.problem, func.count(), func.min(Task.id)).filter_by(project_id=project.id)
        groups = db.execute(faults.where(Task.problem.is_not(None)).group_by(Task.problem)).all()
        problems = [project.error, project.notice]
        problems += [f"{count} task(s) left out, such as {first}: {fault}" for fault, count, first in groups]
        problems += _unlearned(db, project, answers)
        examples = history.examples(db, project, answers) if read_texts else {}
        problems += caveats({f"task {key}": example for key, example in examples.items()}, settings.tagger)
        return Status(
            project=project.studio_id,
            title=project.title,
            **activity_of(store, project)._asdict(),
            tasks=db.query(Task.id).filter_by(project_id=project.id).count(),
            labelled=len(answers),
            skipped=len(set(db.scalars(skips)) - answers.keys()),
            edits=sum(answer.edits or 0 for answer in answers.values()),
            seconds=cost._asdict() if cost else None,
            tagger=CHALLENGER if project.serves_tuned else catalog.find_tagger(settings.tagger),
            fine_tuning=str(verdict) if (verdict := last_verdict(store, project)) else None,
            model_version=project.model_version,
            model_folder=str(folder) if (folder := store.served_model(project)) else None,
            trained_on=project.trained_on,
            rounds=len(rounds),
            forecaster=settings.forecaster,
            experts=forecaster.weights(experts, rounds),
            picked_by=dict(Counter(queued[key][0] if key in queued else "nobody" for key in answers)),
            queue=list(queue),
            queued_by=queue,
            choosing=_choosing(answers, queued, experts),
            weights_over_time=weights_over_time(forecaster, experts, rounds),
            blind_audits=settings.blind_audits,
            assessed=report.labelled,
            quality=report.estimate,
            advice=report.advice,
            suspected_tasks=report.suspected_tasks,
            suspects=suspects(db, project, report, settings),
            problems=[problem for problem in problems if problem],
            last_error=project.last_error,
            last_error_at=datetime.fromtimestamp(project.last_error_at, UTC) if project.last_error_at else None,
        )
