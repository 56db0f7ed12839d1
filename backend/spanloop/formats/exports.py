"""Label Studio's exports as documents."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from spanloop.errors import SpanloopError
from spanloop.formats.export_fields import find_fields, flatten, target_of
from spanloop.formats.export_quotes import quoted_spans
from spanloop.formats.export_tasks import ExportedTask, tasks_of
from spanloop.formats.labeling import Labeling, parse_config
from spanloop.formats.lines import Document, LineError, Record, blame
from spanloop.formats.options import ReadOptions
from spanloop.formats.sources import UPLOADED, Fetch, Source
from spanloop.text.spans import Example, Span


def read(records: Sequence[Record], options: ReadOptions) -> Iterator[Document]:
    tasks, fetch = tasks_of(records), _fetcher(options.texts)
    labeling = _read_config(options.config) if options.config else None
    tasks = tasks if labeling else [replace(task, data=dict(flatten(task.data))) for task in tasks]
    fields = {} if labeling else find_fields(tasks, options)
    for task in tasks:
        with blame(task.line):
            documents = list(_by_config(task, labeling, fetch) if labeling else _by_fields(task, fields, fetch))
        if not documents:
            raise LineError(
                task.line,
                f"It has no text under {min(field for field, _ in fields.values())!r}, unlike other tasks. Add it.",
            )
        yield from documents


def _document(task: ExportedTask, text: str, used: Sequence[str], answers: Sequence[tuple[Span, ...]]) -> Document:
    extra = {name: value for name, value in task.data.items() if name and name not in (*used, UPLOADED)}
    return Document(text, answers[-1] if answers else None, extra, other_annotations=tuple(answers[:-1]))


def _read_config(path: Path) -> Labeling:
    try:
        return parse_config(path.read_text(encoding="utf-8-sig"))
    except (OSError, SpanloopError, UnicodeError) as error:
        raise SpanloopError(f"--config {path}: {error}") from None


def _by_config(task: ExportedTask, labeling: Labeling, fetch: Fetch) -> Iterator[Document]:
    page, by_annotation = labeling.read(task.data, fetch), []
    for result in task.results:
        spans, misplaced = page.answer(result)
        known = {control.name for control in labeling.controls}
        if foreign := {str(region.get("from_name")) for region in result} - known:
            raise SpanloopError(f"It has spans under {min(foreign)!r}, which --config lacks. Give the project's own.")
        if misplaced:
            raise SpanloopError(
                f"{misplaced} span(s) lie outside the text that --config gives. Give the project's own."
            )
        by_annotation.append([part.spans for part in labeling.split(Example(page.text, tuple(spans)))])
    for index, (source, part) in enumerate(zip(labeling.sources, labeling.split(Example(page.text, ())), strict=True)):
        yield _document(
            task, part.text, [] if source.by_url else source.keys, [parts[index] for parts in by_annotation]
        )


def _by_fields(task: ExportedTask, fields: Mapping[str, tuple[str, Source]], fetch: Fetch) -> Iterator[Document]:
    used = {field for field, source in fields.values() if not source.by_url}
    for field, source in dict(fields.values()).items():
        regions = [[one["value"] for one in result if fields[target_of(one)][0] == field] for result in task.results]
        if (given := task.data.get(field, task.data.get(UPLOADED))) is not None or any(regions):
            surface = source.surface(source.content(given, fetch))
            yield _document(task, surface.text, list(used), [quoted_spans(surface, values) for values in regions])


def _fetcher(folder: Path | None) -> Fetch:
    files: dict[str, list[Path]] = defaultdict(list)
    for path in folder.rglob("*") if folder else ():
        files[path.name] += [path] * path.is_file()

    def fetch(address: str) -> str:
        *_, parent, name = unquote("/" + address.split("?d=")[-1].partition("?")[0]).split("/")
        found = [path for path in files[name] if path.parent.name == parent] or files[name]
        if len(found) != 1:
            advice = "Put those files in a folder, and give it as --texts."
            advice = f"{folder} must hold one {name!r}, and has {len(found)}." if folder else advice
            raise SpanloopError(f"Its text is not in the export, but at {address.partition('?')[0][:200]!r}. {advice}")
        return found[0].read_bytes().decode("utf-8-sig", "replace")

    return fetch
