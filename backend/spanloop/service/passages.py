"""Passages of a project's long texts, labelled as the tasks of a companion project.

A passage is known by its text. So its answer holds wherever it recurs, and lapses where a text is edited.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from spanloop.formats.lines import Document
from spanloop.service import history
from spanloop.service.store import Store, digest
from spanloop.service.tables import Project, Task
from spanloop.text.spans import Example, Span, Stretch
from spanloop.text.words import cut_stretches, find_words

PASSAGE_WORDS = 64


def sample(store: Store, project: Project, count: int) -> list[Document]:
    """Different passages of the unlabelled tasks, uniformly. A larger sample holds the smaller one."""
    kept: dict[str, Document] = {}
    for entry in history.StoredPool(store, project.id).around(0):
        for start, end in _cut(entry.text):
            passage = Document(entry.text[start:end], None, {"source_task": entry.key, "source_start": start})
            kept.setdefault(digest(passage.text), passage)
        if len(kept) > 2 * count:
            kept = {key: kept[key] for key in heapq.nsmallest(count, kept)}
    return [kept[key] for key in heapq.nsmallest(count, kept)]


def partners(db: Session, project: Project) -> Sequence[Project]:
    """Its companion or its source, unless that was deleted."""
    related = or_(Project.source_id == project.id, Project.id == project.source_id)
    return db.scalars(select(Project).where(related, Project.missing_since.is_(None))).all()


def shared_examples(db: Session, project: Project) -> list[Example]:
    """Those of its partner, which it learns beside its own."""
    shared = []
    for partner in partners(db, project):
        answers = history.answers(db, partner.id)
        shared += history.by_text(partner, history.examples(db, partner, answers), answers)
    return shared


def with_answers(db: Session, project: Project, text: str, predicted: Sequence[Span]) -> list[Span]:
    """In each passage that was labelled in the companion, those spans in place of the model's."""
    spans = list(predicted)
    for companion in (partner for partner in partners(db, project) if partner.source_id == project.id):
        places = [(digest(text[start:end]), start, end) for start, end in _cut(text)]
        found = history.answers(db, companion.id, Task.text_hash.in_({key for key, _, _ in places}))
        answers = {answer.text_hash: answer for answer in found.values()}
        for key, start, end in places:
            if answer := answers.get(key):
                spans = [one for one in spans if one.end <= start or end <= one.start or one.label not in answer.labels]
                spans += [replace(span.moved(start), score=1.0) for span in answer.spans]
        spans.sort()
    return spans


def _cut(text: str) -> Iterator[Stretch]:
    return cut_stretches(text, find_words(text), PASSAGE_WORDS)
