"""`spanloop review`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanloop.cli.options import PROJECT_HELP, Encoder, print_lines, read_settings, say
from spanloop.cli.progress import chunks_with_progress, progress
from spanloop.cli.reading import reads_files
from spanloop.errors import SpanloopError
from spanloop.formats.options import ReadOptions

if TYPE_CHECKING:
    from spanloop.formats.lines import Document
    from spanloop.quality.review import Finding
    from spanloop.settings import Settings


@reads_files
def review(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Labelled texts, in any format.")] = None,
    project: Annotated[
        int | None,
        typer.Option(
            min=0, max=10**18, metavar="N", help=f"{PROJECT_HELP} With a FILE that was exported from it, for the links."
        ),
    ] = None,
    encoder: Encoder = None,
    *,
    reading: ReadOptions,
) -> None:
    """Print the texts whose labels are likely to be wrong, as JSONL, worst first."""
    if file is None and project is None:
        raise SpanloopError("Give a FILE, or --project N.")
    settings = read_settings(encoder=encoder)
    lines = list(_of_file(file, reading, project, settings) if file else _of_project(project, settings))
    print_lines(lines)
    say(f"{len(lines):,} texts to check, the likeliest errors first.")


def _of_file(file: Path, reading: ReadOptions, studio_id: int | None, settings: "Settings") -> Iterator[str]:
    from spanloop.formats.documents import read_documents
    from spanloop.quality.assessment import Assessment
    from spanloop.quality.evidence import FOLDS, Answer, Unlabelled
    from spanloop.taggers.features import CHUNK_CHARACTERS, chunks, shared_featurizer
    from spanloop.text.spans import Example

    documents = list(read_documents(file, reading))
    labelled = [index for index, one in enumerate(documents) if one.spans is not None]
    labels = sorted(
        {span.label for one in documents for spans in (one.spans or (), *one.other_annotations) for span in spans}
    )
    if not labels:
        raise SpanloopError(f'{file} has no spans to review. Give CoNLL, or JSONL with a "spans" list on each line.')
    if len({documents[index].text for index in labelled}) < FOLDS:
        say(f"With under {FOLDS} labelled texts a model can dispute little. Split long ones into paragraphs.")
    rest = (index for index, one in enumerate(documents) if one.spans is None)
    unlabelled = next(chunks(rest, lambda index: len(documents[index].text)), [])
    answers = [
        Answer(Example(one.text, one.spans or ()), others=one.other_annotations)
        for one in map(documents.__getitem__, labelled)
    ]
    sample = [Unlabelled(Example(documents[index].text[:CHUNK_CHARACTERS], ())) for index in unlabelled]
    texts = [one.example for one in answers] + [one.example for one in sample]
    for chunk in chunks_with_progress(texts, "Encoding", len(texts)):
        for _ in shared_featurizer(settings).prepare(example.text for example in chunk):
            pass
    with progress() as show:
        assessment = Assessment(answers, sample, labels, settings, on_progress=lambda *steps: show("Fitting", *steps))
        findings = [one.moved(labelled[one.key], 0) for one in assessment.suspects()]
        findings += [one.moved(unlabelled[one.key], 0) for one in assessment.spot_checks()]

    def describe(index: int) -> tuple["Document", dict[str, Any]]:
        task = str(documents[index].extra.get("id"))
        url = settings.studio_link(studio_id, int(task)) if studio_id and re.fullmatch("[0-9]{1,18}", task) else None
        return documents[index], {"index": index} | ({"url": url} if url else {})

    return _lines(findings, describe)


def _of_project(studio_id: int | None, settings: "Settings") -> Iterator[str]:
    from spanloop.formats.lines import Document
    from spanloop.service import history
    from spanloop.service.assessing import ProjectAssessment
    from spanloop.service.status import find_projects
    from spanloop.service.store import Store

    store = Store(settings)
    [project] = find_projects(store, studio_id)
    store.trained_model(project)
    with progress() as show:
        assessment = ProjectAssessment(store, project, lambda *steps: show("Fitting", *steps))
        findings = assessment.suspects() + assessment.spot_checks()
    with store.begin() as db:
        documents = {key: Document(one.text, one.spans) for key, one in history.examples(db, project).items()}
    unlabelled = history.StoredPool(store, project.id).texts({finding.key for finding in findings})
    documents |= {key: Document(text) for key, text in unlabelled.items()}
    return _lines(
        [finding for finding in findings if finding.key in documents],
        lambda task: (documents[task], {"task": task, "url": settings.studio_link(project.studio_id, task)}),
    )


def _lines(
    findings: Sequence["Finding"], describe: Callable[[int], tuple["Document", dict[str, Any]]]
) -> Iterator[str]:
    """One for each text, in the order of its worst finding."""
    from spanloop.formats import jsonl

    by_text = defaultdict(list)
    for finding in findings:
        by_text[finding.key].append(finding)
    for key, own in by_text.items():
        document, fields = describe(key)
        records = [
            {"kind": one.kind, "score": one.score, "reason": one.reason}
            | {
                name: [
                    record | {"text": document.text[record["start"] : record["end"]]}
                    for record in jsonl.as_records(spans)
                ]
                for name, spans in (("annotated", one.annotated), ("suggested", one.suggested))
            }
            for one in own
        ]
        yield jsonl.dump(document, document.spans, **fields, kind=own[0].kind, score=own[0].score, findings=records)
