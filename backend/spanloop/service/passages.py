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


def shared_examples(db: Session, project: Project) -> list[Example]:
    """Those of its companion or its source, which it learns beside its own."""
    shared = []
    for partner in db.scalars(
        select(Project).where(or_(Project.source_id == project.id, Project.id == project.source_id))
    ):
        answers = history.answers(db, partner.id)
        shared += history.by_text(partner, history.examples(db, partner, answers), answers)
    return shared


def with_answers(db: Session, project: Project, text: str, predicted: Sequence[Span]) -> list[Span]:
    """In each passage that was labelled in the companion, those spans in place of the model's."""
    if not (companions := db.scalars(select(Project.id).filter_by(source_id=project.id)).all()):
        return list(predicted)
    places = [(digest(text[start:end]), start, end) for start, end in _cut(text)]
    among = Task.text_hash.in_({key for key, _, _ in places})
    answers = {one.text_hash: one.spans for key in companions for one in history.answers(db, key, among).values()}
    labelled = Example(text, (), within=tuple((start, end) for key, start, end in places if key in answers))
    given = (replace(span.moved(start), score=1.0) for key, start, _ in places for span in answers.get(key, ()))
    return sorted([*set(predicted) - set(labelled.among(predicted)), *given])


def _cut(text: str) -> Iterator[Stretch]:
    return cut_stretches(text, find_words(text), PASSAGE_WORDS)
