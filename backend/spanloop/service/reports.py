"""A project's last assessment, as it is stored and as people are shown it."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from spanloop.quality.estimate import Estimate, Interval
from spanloop.quality.findings import Finding
from spanloop.quality.stopping import Advice
from spanloop.service.store import digest
from spanloop.service.tables import Annotation, Kind, Project, StoredReport, Task
from spanloop.settings import Settings
from spanloop.text.spans import Span

_CONTEXT = 80  # characters on each side
_QUOTED = 200


class Report(BaseModel):
    labelled: int = 0
    estimate: Estimate | None = None
    advice: Advice | None = None
    curve: dict[int, Interval] = {}  # F1 on new text, by the tasks labelled at the time
    suspected_tasks: int = 0
    findings: list[Finding] = []  # the worst few, and then the spot checks
    stamps: dict[int, str] = {}  # of their tasks
    plots: dict[str, str] = {}


class Quote(BaseModel):
    text: str
    label: str


class Suspect(BaseModel):
    task: int
    url: str | None
    kind: str
    reason: str
    before: str
    text: str
    after: str
    annotated: list[Quote]
    suggested: list[Quote]


def read_report(db: Session, project: Project) -> Report:
    row = db.get(StoredReport, project.id)
    try:
        return Report.model_validate(row.body if row else {})
    except ValidationError:  # of another release; the next annotation brings a new one
        return Report()


def stamps(db: Session, project: Project) -> dict[int, str]:
    """For each annotated task, a value that changes when its annotations do."""
    query = select(Annotation.task_id, Annotation.id, Annotation.updated_at).order_by(Annotation.id)
    found: dict[int, str] = {}
    for task, *saved in db.execute(query.filter_by(project_id=project.id, kind=Kind.ANSWER)):
        found[task] = digest(repr((found.get(task), saved)))
    return found


def suspects(db: Session, project: Project, report: Report, settings: Settings) -> list[Suspect]:
    """Those whose tasks nobody has touched since."""
    now = stamps(db, project) if report.findings else {}
    query = (
        select(Task.id, Task.text, Task.text_hash).filter_by(project_id=project.id).where(Task.id.in_(report.stamps))
    )
    texts = {key: text for key, text, hashed in db.execute(query) if report.stamps[key] == hashed + now.get(key, "")}
    return [
        _suspect(one, texts, settings.studio_link(project.studio_id, one.key))
        for one in report.findings
        if one.key in texts
    ]


def _suspect(finding: Finding, texts: Mapping[int, str], url: str | None) -> Suspect:
    text, start, end = texts[finding.key], finding.start, finding.end

    def cut(start: int, end: int) -> str:
        return text[start:end] if end - start <= _QUOTED else f"{text[start : start + _QUOTED]}…"

    def quotes(spans: Sequence[Span]) -> list[Quote]:
        return [Quote(text=cut(span.start, span.end), label=span.label) for span in spans]

    return Suspect(
        task=finding.key,
        url=url,
        kind=finding.kind,
        reason=finding.reason,
        before="…" * (start > _CONTEXT) + text[max(0, start - _CONTEXT) : start],
        text=cut(start, end),
        after=text[end : end + _CONTEXT] + "…" * (end + _CONTEXT < len(text)),
        annotated=quotes(finding.annotated),
        suggested=quotes(finding.suggested),
    )
