"""Label Studio's exports. They do not say which field the spans lie in, so that is found from the spans' texts."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

from spanloop.errors import SpanloopError
from spanloop.formats.export_tasks import ExportedTask, tasks_of
from spanloop.formats.labeling import Labeling, parse_config
from spanloop.formats.lines import Document, LineError, Record, blame, fold
from spanloop.formats.options import ReadOptions
from spanloop.formats.page import Region, labels_in
from spanloop.formats.sources import HYPERTEXT, PARAGRAPHS, TEXT, Fetch, Source
from spanloop.formats.surfaces import PlainText, Surface, Value, utf16_length
from spanloop.text.spans import Example, Span, check_spans

TEXT_NAMES = "text", "sentence", "content", "body", "document", "texts", "sentences", "$undefined$"
_ADDRESS = re.compile(r"(\w+://|/data/)[^\n]+")
_UNRELIABLE = re.compile(r"\s|\\n")  # the editor writes a line end as \n, and a page may show white space as less
_SAMPLE = 50
_NESTING = 5


def likeliest_text(fields: Mapping[str, Any]) -> str | None:
    """By its name, or as the only text there is."""
    texts = [name for name, value in fields.items() if isinstance(value, str)]
    if named := [name for wanted in TEXT_NAMES for name in texts if fold(name) == wanted]:
        return named[0]
    prose = [name for name in texts if len(fields[name].split()) > 1] or texts
    return prose[0] if len(prose) == 1 else None


def read(records: Sequence[Record], options: ReadOptions) -> Iterator[Document]:
    tasks, fetch = tasks_of(records), _fetcher(options.texts)
    labeling = parse_config(options.config.read_text(encoding="utf-8-sig")) if options.config else None
    tasks = tasks if labeling else [replace(task, data=dict(_flatten(task.data))) for task in tasks]
    fields = {} if labeling else _find_fields(tasks, options)
    for task in tasks:
        with blame(task.line):
            documents = list(_by_config(task, labeling, fetch) if labeling else _by_fields(task, fields, fetch))
        yield from documents


def _document(task: ExportedTask, text: str, used: Sequence[str], answers: Sequence[tuple[Span, ...]]) -> Document:
    extra = {name: value for name, value in task.data.items() if name and name not in used}
    return Document(text, answers[-1] if answers else None, extra, other_annotations=tuple(answers[:-1]))


def _flatten(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A text may lie in a nested object, as in $doc.body."""
    for name, value in data.items():
        if isinstance(value, dict) and value and prefix.count(".") < _NESTING:
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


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


def _target(region: Region) -> str:
    return str(region.get("to_name") or region.get("from_name"))


def _by_fields(task: ExportedTask, fields: Mapping[str, tuple[str, Source]], fetch: Fetch) -> Iterator[Document]:
    used = {field for field, source in fields.values() if not source.by_url}
    for field, source in dict(fields.values()).items():
        regions = [[one["value"] for one in result if fields[_target(one)][0] == field] for result in task.results]
        if task.data.get(field) is not None or any(regions):
            surface = source.surface(source.content(task.data.get(field), fetch))
            yield _document(task, surface.text, list(used), [_spans(surface, values) for values in regions])


def _spans(surface: Surface, values: Sequence[Value]) -> tuple[Span, ...]:
    """By the editor's way of counting, unless the spans' own texts show another."""
    try:
        places = [surface.locate(value) for value in values]
    except (LookupError, OverflowError, TypeError, ValueError):
        raise SpanloopError("A span's start or end is no place in its text. Give the project's --config.") from None
    text = surface.text
    if isinstance(surface, PlainText) and _agreeing(text, places, values) < sum("text" in value for value in values):
        ways = [[(shift(start), shift(end)) for start, end in places] for shift in _shifts(text)]
        places = max(places, *ways, key=lambda way: _agreeing(text, way, values))
    if 2 * _agreeing(text, places, values) < sum(bool(value.get("text")) for value in values):
        raise SpanloopError(
            "The spans do not point at the words that they quote. If the text is in another field, give --text-column "
            "or the project's --config; if it was edited after labelling, restore it or remove the task."
        )
    pairs = zip(places, values, strict=True)
    return check_spans(text, (Span(*place, label) for place, value in pairs for label in labels_in(value)))


def _shifts(text: str) -> Iterator[Callable[[int], int]]:
    """Older editors counted in UTF-16. Since then, Windows may have turned LF into CRLF, or macOS split accents off."""
    ways: list[tuple[str, Callable[[str], int]]] = [
        ("[\U00010000-\U0010ffff]", utf16_length),
        ("\r\n", lambda piece: 1),
        (r"(?s).[\u0300-\u036f\u1160-\u11ff\u3099\u309a]+", lambda piece: len(normalize("NFC", piece))),
    ]
    for pattern, counted_as in ways:
        ends, extras = [0], [0]  # where each such piece ended by that count, and how far that count was off by then
        for match in re.finditer(pattern, text):
            extras.append(extras[-1] + len(match[0]) - counted_as(match[0]))
            ends.append(match.end() - extras[-1])
        yield lambda offset, ends=ends, extras=extras: offset + extras[bisect_right(ends, offset) - 1]  # type: ignore[misc]


def _agreeing(text: str, places: Sequence[tuple[int, int]], values: Sequence[Value]) -> int:
    def plain(words: object) -> str:
        return normalize("NFC", _UNRELIABLE.sub("", str(words)))

    quoted = ((text[start:end], value.get("text")) for (start, end), value in zip(places, values, strict=True))
    return sum(bool(quote) and plain(ours) == plain(quote) for ours, quote in quoted)


def _find_fields(tasks: Sequence[ExportedTask], options: ReadOptions) -> dict[str, tuple[str, Source]]:
    """For each object tag that the regions name, the field of the data that it showed."""
    samples: dict[str, list[tuple[ExportedTask, Value]]] = defaultdict(list)
    for task in tasks:
        firsts = {_target(region): region["value"] for result in task.results for region in result}
        for target, value in firsts.items():
            samples[target].append((task, value))
    if not samples:
        samples["text"] = [(task, {}) for task in tasks]
    return {target: _find_field(target, sample[:_SAMPLE], options) for target, sample in samples.items()}


def _find_field(target: str, sample: Sequence[tuple[ExportedTask, Value]], options: ReadOptions) -> tuple[str, Source]:
    (first, value), start = sample[0], str(sample[0][1].get("start", ""))
    kind = TEXT if "startOffset" not in value else PARAGRAPHS if start.isdigit() else HYPERTEXT
    fields = first.data
    sources = {name: Source(target, kind, f"${name}") for name in fields}
    field = next((name for name in fields if fold(name) == fold(options.text_column or "\0")), None)
    if options.text_column and field is None:
        raise LineError(first.line, f"There is no field {options.text_column[:50]!r}. Give one of {list(fields)[:20]}.")
    if field is None and any(value.get("text") for _, value in sample):
        scores = {name: sum(_quotes(task, name, sources[name], value) for task, value in sample) for name in fields}
        best = [name for name, score in scores.items() if score == max(scores.values()) > 0]
        field = (
            target
            if target in best
            else likeliest_text({name: fields[name] for name in best}) or min(best, default=None)
        )
    field = field or (target if target in fields else likeliest_text(fields))
    quoted = field and any(_quotes(task, field, sources[field], value) for task, value in sample)
    by_url = bool(field and _ADDRESS.fullmatch(str(fields[field]))) and not quoted
    if not field or (kind != TEXT and value.get("text") and not (quoted or by_url)):
        raise LineError(
            first.line,
            f"No field of {list(fields)[:20]} holds the text that was shown. Name it with --text-column; "
            "or, if the labeling config builds it from several, give that file as --config.",
        )
    return field, replace(sources[field], by_url=by_url)


def _quotes(task: ExportedTask, field: str, source: Source, value: Value) -> bool:
    try:
        surface = source.surface(task.data[field])
        return bool(_agreeing(surface.text, [surface.locate(value)], [value]))
    except (LookupError, OverflowError, SpanloopError, TypeError, ValueError):
        return False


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
