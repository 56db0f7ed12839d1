"""Records with named fields, from JSON or a table: our own JSONL, or Label Studio's exports."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from spanloop.errors import SpanloopError, describe
from spanloop.formats import export_tasks, exports
from spanloop.formats.export_fields import likeliest_text
from spanloop.formats.lines import Document, Record, blame, fold
from spanloop.formats.options import ReadOptions
from spanloop.text.spans import Span, check_spans, check_text

SHAPE = 'Each text must be one object like {"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "LOC"}]}.'
OTHER_ANNOTATIONS = "other_annotations"
# Where other tools put the same list.
_SPAN_FIELDS = "entities", "ents", "label", "labels", "annotations"
_SNIFFED_RECORDS = 20
_SPAN_KEYS = {"start_offset": "start", "end_offset": "end"}


class _Span(BaseModel, str_strip_whitespace=True, coerce_numbers_to_str=True):
    start: int
    end: int
    label: str = Field(min_length=1)


_SPANS = TypeAdapter(dict[str, list[_Span]])


def read(records: Iterable[Record], options: ReadOptions) -> Iterator[Document]:
    """Lazily, until a record turns out to be Label Studio's. Those are read together."""
    records, field = iter(records), None
    head = list(islice(records, _SNIFFED_RECORDS))
    # A control may be called "spans" too, but its regions have "labels".
    ours = any(
        fold(name) == "spans" and not export_tasks.regions(value)
        for _, fields in head
        for name, value in fields.items()
    )
    exported = options.config or options.texts or any(export_tasks.resembles(record.fields) for record in head)
    for record in (records := chain(head, records)):
        if not ours and (exported or export_tasks.resembles(record.fields)):
            yield from exports.read([record, *records], options)
            return
        with blame(record.line):
            field = options.text_column or field or likeliest_text(record.fields) or "text"
            document = _document(dict(record.fields), field)
        yield document


def _document(fields: dict[str, Any], text_field: str) -> Document:
    keys = {fold(key): key for key in fields}
    key = text_field if text_field in fields else keys.get(fold(text_field))
    if key is None or type(fields[key]) not in (str, int):
        raise SpanloopError(f'There is no "{text_field}" string among {list(fields)[:20]}. Name it with --text-column.')
    text = check_text(str(fields.pop(key)))
    keys.pop(fold(key))
    elsewhere = [keys[name] for name in _SPAN_FIELDS if name in keys and _lists_spans(fields[keys[name]])]
    # An empty list of annotations means that there are none, and not that they found nothing.
    elsewhere = [key for key in elsewhere if fields[key]] or [key for key in elsewhere if fold(key) != "annotations"]
    given = fields.pop(keys.get("spans") or next(iter(elsewhere), ""), None)
    listed = fields.pop(OTHER_ANNOTATIONS) if isinstance(fields.get(OTHER_ANNOTATIONS), list) else []
    others = tuple(_spans(text, other) for other in listed)
    return Document(text, None if given is None else _spans(text, given), fields, other_annotations=others)


def _lists_spans(value: Any) -> bool:
    def is_span(item: Any) -> bool:
        named = isinstance(item, dict) and {"start", "start_offset"} & set(map(fold, item))
        return bool(named or (isinstance(item, list) and len(item) == 3 and type(item[0]) is int))

    return isinstance(value, list) and all(map(is_span, value))


def _spans(text: str, given: Any) -> tuple[Span, ...]:
    def named(span: Any) -> Any:
        if isinstance(span, dict):
            return {_SPAN_KEYS.get(fold(key), fold(key)): value for key, value in span.items()}
        return dict(zip(_Span.model_fields, span, strict=False)) if isinstance(span, list) else span

    listed = list(map(named, given)) if isinstance(given, list) else given
    try:
        spans = _SPANS.validate_python({"spans": listed})["spans"]
    except ValidationError as error:
        raise SpanloopError(f"{describe(error)}. {SHAPE}") from None
    return check_spans(text, map(vars, spans))
