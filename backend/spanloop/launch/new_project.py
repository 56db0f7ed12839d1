"""Making a Label Studio project of a file, once."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanloop.errors import SpanloopError
from spanloop.formats.documents import read_documents
from spanloop.formats.labeling import Labeling, parse_config, write_config
from spanloop.formats.lines import Document
from spanloop.formats.options import ReadOptions
from spanloop.service.store import digest
from spanloop.studio.client import Studio
from spanloop.studio.records import StudioProject
from spanloop.text.chunks import chunks
from spanloop.text.words import mend_surrogates

SAMPLE = Path(__file__).with_name("sample.txt")
DEFAULT_LABELS = "Person", "Organization", "Location"
_IMPORT_CHARACTERS = 5_000_000
_TASK_WEIGHT = 1000  # so that a request also holds at most 5,000 tasks


@dataclass(frozen=True)
class ProjectPlan:
    name: str
    identity: str  # a project of the same is resumed
    labels: Sequence[str]
    documents: Sequence[Document]
    credit: str = ""

    @classmethod
    def read(cls, file: Path | None, reading: ReadOptions, labels: Sequence[str], relabel: bool) -> ProjectPlan:
        documents = [
            document
            for document in read_documents(file or SAMPLE, reading if file else ReadOptions())
            if document.text.strip()
        ]
        if not documents:
            raise SpanloopError(f"{file} holds no text. Give a file with at least one.")
        answers = (spans for document in documents for spans in (document.spans or (), *document.other_annotations))
        used = sorted({span.label for spans in answers for span in spans})
        # A file whose every "spans" is empty was not labelled, but written with a placeholder.
        if relabel or not used:
            documents = [Document(document.text, None, document.extra) for document in documents]
        elif labels and (unlisted := set(used) - set(labels)):
            raise SpanloopError(
                f"{file} has spans labelled {min(unlisted)!r}. Add that to --labels, or give --relabel."
            )
        name, credit = (file.name, "") if file else ("sample", "Model-written sample sentences. ")
        identity = ascii((file and str(file.resolve()), relabel))
        return cls(name, identity, list(dict.fromkeys(labels)) or used, documents, credit)


def ensure_project(studio: Studio, plan: ProjectPlan, say: Callable[[str], None]) -> int:
    """The project's number. Its description says what it was made of, and which content is fully imported."""
    source = f"[spanloop {digest(plan.identity)[:8]}"
    content = digest(ascii([document.text for document in plan.documents]))[:8]
    project = next((project for project in studio.projects() if source in (project.description or "")), None)
    if project is None:
        body = {
            "title": mend_surrogates(f"Spanloop: {plan.name}")[:50],
            "description": f"{plan.credit}{source}]",
            "label_config": write_config(plan.labels or DEFAULT_LABELS),
        }
        project = StudioProject.model_validate(studio.call("POST", "/api/projects/", body))
    labeling = parse_config(project.label_config)
    say(f"Project {project.id} has the labels {', '.join(labeling.labels)}.")
    if missing := [label for label in plan.labels if label not in labeling.controls[0].labels]:
        say(f"It was made without {', '.join(missing)}. Add labels under Settings > Labeling Interface.")
    if f"{source} {content}]" not in (description := project.description or ""):
        _import_missing(studio, project.id, labeling, plan.documents, say)
        marked = re.sub(re.escape(source) + r"( \w+)?\]", f"{source} {content}]", description)
        studio.call("PATCH", f"/api/projects/{project.id}/", {"description": marked})
    if all(document.spans is not None for document in plan.documents):
        say("Every text in the file is labelled already. To label them afresh, give --relabel.")
    return project.id


def _import_missing(
    studio: Studio, project_id: int, labeling: Labeling, documents: Sequence[Document], say: Callable[[str], None]
) -> None:
    pages = studio.pages(project_id)
    present = Counter(str(task.data.get(labeling.data_key)) for page in pages for task in page)
    tasks: list[dict[str, Any]] = []
    for document in documents:
        text = mend_surrogates(document.text)
        present[text] -= 1
        if present[text] < 0:
            tasks.append({"data": document.extra | {labeling.data_key: text}})
            if document.spans is not None:
                page, answers = labeling.read(tasks[-1]["data"]), [*document.other_annotations, document.spans]
                tasks[-1]["annotations"] = [{"result": page.result_of(spans, "imported-")} for spans in answers]
    done = 0
    for chunk in chunks(tasks, lambda task: len(task["data"][labeling.data_key]) + _TASK_WEIGHT, _IMPORT_CHARACTERS):
        studio.call("POST", f"/api/projects/{project_id}/import", chunk)
        done += len(chunk)
        say(f"Imported {done:,} of {len(tasks):,} texts.")
