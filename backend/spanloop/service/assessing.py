"""A stored project, made ready for an assessment."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from spanloop.formats.labeling import Labeling
from spanloop.formats.lines import Document
from spanloop.learning.picks import AUDIT
from spanloop.learning.working_set import Member
from spanloop.quality.assessment import Assessment
from spanloop.quality.evidence import Answer, Unlabelled
from spanloop.quality.findings import Finding
from spanloop.quality.review_lines import review_lines
from spanloop.quality.stopping import Advice
from spanloop.service import history, passages
from spanloop.service.store import Store
from spanloop.service.tables import Annotation, Kind, Prelabel, Project, Task
from spanloop.taggers import catalog
from spanloop.taggers.readings import Prelabels
from spanloop.text.chunks import Progress, chunks
from spanloop.text.spans import Example, Span
from spanloop.text.words import split_words

# Of the working set: that much of it is encoded, even if a round has just moved it on.
_SAMPLED = 0.8


class _Place(NamedTuple):
    task: int
    start: int


class ProjectAssessment:
    def __init__(
        self, store: Store, project: Project, on_progress: Callable[[int, int], None] = lambda *_: None
    ) -> None:
        self._store, self._project = store, project
        self.settings = store.applied_settings(project)
        # First, since the folder is soon replaced.
        served = catalog.load(folder, self.settings) if (folder := store.served_model(project)) else None
        with store.snapshot() as db:
            also = passages.shared_examples(db, project)
            answers = list(_answers(db, project, also))
            self._remaining = db.query(Task.id).filter_by(project_id=project.id, in_pool=True).count()
        sample = list(self._sample())
        self._answered, self._sampled = [place for place, _ in answers], [place for place, _ in sample]
        self.tasks = len({place.task for place in self._answered})
        texts = [answer for _, answer in answers], [text for _, text in sample]
        self.whole = Assessment(*texts, project.labeling.labels, self.settings, served, also, on_progress)

    def advice(self) -> Advice | None:
        return self.whole.advice(self.tasks, self._remaining)

    def suspects(self) -> list[Finding]:
        """Their keys are tasks."""
        return [finding.moved(*self._answered[finding.key]) for finding in self.whole.suspects()]

    def spot_checks(self) -> list[Finding]:
        """Their keys are tasks."""
        found = self.whole.spot_checks()
        texts = history.StoredPool(self._store, self._project.id).texts([self._sampled[one.key].task for one in found])
        placed = []
        for finding in found:
            # The sample has only some lines of a long text.
            task, excerpt = self._sampled[finding.key].task, self.whole.sample[finding.key].example.text
            opening = excerpt.rfind("\n", 0, finding.start) + 1
            line = excerpt[opening : finding.end] + excerpt[finding.end :].partition("\n")[0]
            if (start := texts.get(task, "").find(line, self._sampled[finding.key].start)) >= 0:
                placed.append(finding.moved(task, start - opening))
        return placed

    def _sample(self) -> Iterator[tuple[_Place, Unlabelled]]:
        entries = history.StoredPool(self._store, self._project.id).around(self._project.working_set_start)
        words = max(1, int(_SAMPLED * self.settings.working_set_words))
        members = next(chunks(map(Member.of, entries), lambda member: member.excerpt_words + 1, words), [])
        for member in filter(lambda member: member.words, members):
            whole = Example(member.excerpt, ())
            weight = self._remaining / len(members) * member.words / member.excerpt_words
            parts = _parts(self._project.labeling, whole) if member.excerpt == member.entry.text else [(0, whole)]
            yield from ((_Place(member.entry.key, start), Unlabelled(part, weight)) for start, part in parts)


def review_project(store: Store, project: Project, show: Progress) -> Iterator[str]:
    store.trained_model(project)
    assessment = ProjectAssessment(store, project, partial(show, "Fitting"))
    findings = assessment.suspects() + assessment.spot_checks()
    with store.snapshot() as db:
        documents = {key: Document(one.text, one.spans) for key, one in history.examples(db, project).items()}
    unlabelled = history.StoredPool(store, project.id).texts({finding.key for finding in findings})
    documents |= {key: Document(text) for key, text in unlabelled.items()}
    return review_lines(
        (finding for finding in findings if finding.key in documents),
        lambda task: (documents[task], {"task": task, "url": store.settings.studio_link(project.studio_id, task)}),
    )


def _parts(labeling: Labeling, whole: Example, marked: Sequence[str] | None = None) -> Iterator[tuple[int, Example]]:
    for start, part in labeling.parts(whole, marked):
        if part.text.strip() and part.labels:
            yield start, replace(part, spans=tuple(part.on_offer(part.spans)))


def _answers(db: Session, project: Project, also: Sequence[Example]) -> Iterator[tuple[_Place, Answer]]:
    """Oldest first."""
    found, labeling = history.answers(db, project.id), project.labeling
    picks, others = history.picks(db, project.id, found), defaultdict(list)
    for other in db.scalars(select(Annotation).filter_by(project_id=project.id, kind=Kind.ANSWER)):
        counted = found.get(other.task_id)
        if counted and other is not counted and other.text_hash == counted.text_hash and not other.beside:
            others[other.task_id].append(other)
    ours = select(Prelabel).join(Annotation, Annotation.prelabel_id == Prelabel.id)
    log = {row.id: row for row in db.scalars(ours.where(Prelabel.project_id == project.id))}
    for task, whole in sorted(history.examples(db, project, found).items(), key=lambda pair: found[pair[0]].updated_at):
        answer, entry = found[task], log.get(found[task].prelabel_id or 0)
        if not (entry and _tells_of_today(entry, whole, project)) or any(one.text in whole.text for one in also):
            entry = None  # a document's pre-labels hold the answers of its passages
        for start, part in _parts(labeling, whole, answer.sources):
            first = len(split_words(whole.text[:start]))
            words = slice(first, first + len(split_words(part.text)))
            # A label that the other annotator did not have is no disagreement.
            readings = [
                _inside(other.spans, start, part) + [span for span in part.spans if span.label not in other.labels]
                for other in others[task]
            ]
            yield (
                _Place(task, start),
                Answer(
                    part,
                    Prelabels(_inside(entry.spans, start, part), entry.doubt[words]) if entry else None,
                    picked=task in picks and picks[task].picked_by != AUDIT,
                    shown=answer.prelabel_id is not None and not answer.blind,
                    blind=answer.blind,
                    complete=set(answer.labels) >= set(labeling.labels),
                    others=readings,
                ),
            )


def _tells_of_today(entry: Prelabel, example: Example, project: Project) -> bool:
    """Not if it is from another kind of model, or from before the labels changed."""
    labels = frozenset(project.labeling.labels)
    same_labels = example.labels == labels and all(span.label in labels for span in entry.spans)
    return same_labels and entry.model_kind == project.model_kind and len(entry.doubt) == len(split_words(example.text))


def _inside(spans: Sequence[Span], start: int, part: Example) -> list[Span]:
    return [span.moved(-start) for span in spans if start <= span.start < start + len(part.text)]
