"""Which field holds the text. An export does not say, so that is found from the words that its spans quote."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from spanloop.errors import SpanloopError
from spanloop.formats.export_quotes import agreeing
from spanloop.formats.export_tasks import ExportedTask
from spanloop.formats.lines import LineError, fold
from spanloop.formats.options import ReadOptions
from spanloop.formats.page import Region
from spanloop.formats.sources import HYPERTEXT, PARAGRAPHS, TEXT, UPLOADED, Source
from spanloop.formats.surfaces import Value

TEXT_NAMES = "text", "sentence", "content", "body", "texts", "sentences", UPLOADED
_ADDRESS = re.compile(r"(\w+://|/data/)(\S+|[^\n?]+\.(txt|html?|json)(\?\S*)?)")
_SAMPLE = 50
_NESTING = 5


def likeliest_text(fields: Mapping[str, Any]) -> str | None:
    """By its name, or as the only text there is."""
    texts = [
        name for name, value in fields.items() if isinstance(value, str) and not re.search(r"(^|_)id$", fold(name))
    ]
    if named := [name for wanted in TEXT_NAMES for name in texts if fold(name) == wanted]:
        return named[0]
    prose = [name for name in texts if len(fields[name].split()) > 1] or texts
    return prose[0] if len(prose) == 1 else None


def flatten(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A text may lie in a nested object, as in $doc.body."""
    for name, value in data.items():
        if isinstance(value, dict) and value and prefix.count(".") < _NESTING:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def target_of(region: Region) -> str:
    return str(region.get("to_name") or region.get("from_name"))


def find_fields(tasks: Sequence[ExportedTask], options: ReadOptions) -> dict[str, tuple[str, Source]]:
    """For each object tag that the regions name, the field of the data that it showed."""
    samples: dict[str, list[tuple[ExportedTask, Value]]] = defaultdict(list)
    for task in tasks:
        firsts = {target_of(region): region["value"] for result in task.results for region in result}
        for target, value in firsts.items():
            samples[target].append((task, value))
    if not samples:
        samples["text"] = [(task, {}) for task in tasks]
    # With several texts, one option cannot name them all, so it only settles what the quotes leave open.
    return {
        target: _find_field(target, sample[:_SAMPLE], options, len(samples) > 1) for target, sample in samples.items()
    }


def _find_field(
    target: str, sample: Sequence[tuple[ExportedTask, Value]], options: ReadOptions, several: bool
) -> tuple[str, Source]:
    (first, value), start = sample[0], str(sample[0][1].get("start", ""))
    kind = TEXT if "startOffset" not in value else PARAGRAPHS if start.isdigit() else HYPERTEXT
    fields = first.data
    sources = {name: Source(target, kind, f"${name}") for name in fields}
    field = next((name for name in fields if fold(name) == fold(options.text_column or "\0")), None)
    if options.text_column and field is None:
        raise LineError(first.line, f"There is no field {options.text_column[:50]!r}. Give one of {list(fields)[:20]}.")
    if (field is None or several) and any(value.get("text") for _, value in sample):
        scores = {name: sum(_quotes(task, name, sources[name], value) for task, value in sample) for name in fields}
        best = [name for name, score in scores.items() if score == max(scores.values()) > 0]
        preferred = next((name for name in (field, target) if name in best), None)
        field = preferred or likeliest_text({name: fields[name] for name in best}) or min(best, default=field)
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
        return bool(agreeing(surface.text, [surface.locate(value)], [value]))
    except LookupError, OverflowError, SpanloopError, TypeError, ValueError:
        return False
