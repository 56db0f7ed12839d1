"""Following a labeling config that changes midway."""

from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from spanloop.formats.labeling import parse_config
from spanloop.service.history import task_of
from spanloop.service.tables import CARRIED_OVER, Annotation, Project, Task


def adopt_config(db: Session, project: Project, config: str) -> None:
    """Store it, and mark what the next sync must read again."""
    new, old = parse_config(config), project.labeling
    tasks, ours = update(Task).filter_by(project_id=project.id), update(Project).filter_by(id=project.id)
    db.execute(ours.values(label_config=config))
    if new.controls != old.controls:
        db.execute(tasks.filter_by(in_pool=False).values(updated_at=0))
        offer_renamed(db, project.id, new.renamed_since(old))
    if new.sources != old.sources:
        before = {source.name: replace(source, saves_text=True) for source in old.sources}
        # A text that is added or removed moves no span within the others.
        if all(before.get(source.name) in (None, replace(source, saves_text=True)) for source in new.sources):
            current = select(Task.id).where(task_of(Annotation), Task.text_hash == Annotation.text_hash).exists()
            db.execute(
                update(Annotation).filter_by(project_id=project.id).where(current).values(text_hash=CARRIED_OVER)
            )
        db.execute(ours.values(synced_until=None))
        db.execute(tasks.values(updated_at=0))


def offer_renamed(db: Session, project_id: int, names: Mapping[str, str]) -> None:
    """Whoever could use a label under its old name has also answered for the new one."""
    for row in db.scalars(select(Annotation).filter_by(project_id=project_id)) if names else ():
        row.labels = sorted({*row.labels, *(names.get(label, label) for label in row.labels)})
