"""One JSON object a line: {"text": "...", "spans": [{"start": 0, "end": 4, "label": "ORG"}]}."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from spanloop.errors import SpanloopError, describe
from spanloop.formats.lines import Document, Line, parse_each
from spanloop.text.spans import Span, check_spans, check_text

_SHAPE = 'Each line must be one object like {"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "LOC"}]}.'


class _Span(BaseModel, str_strip_whitespace=True, coerce_numbers_to_str=True):
    start: int
    end: int
    label: str = Field(min_length=1)


_SPANS = TypeAdapter(dict[str, list[_Span]])


def resembles(line: str) -> bool:
    return bool(re.match(r'\[?\s*\{\s*"', line))


def read(lines: Iterable[Line]) -> Iterator[Document]:
    return parse_each(lines, _parse)


def _parse(line: str) -> Document:
    try:
        record = json.loads(line, object_pairs_hook=_fold_known_keys)
    except (ValueError, RecursionError) as error:
        raise SpanloopError(f"This is not JSON ({getattr(error, 'msg', 'too deep or too long')}). {_SHAPE}") from None
    if not isinstance(record, dict) or not isinstance(record.get("text"), str):
        raise SpanloopError(f'There is no "text" string. {_SHAPE}')
    text, given = check_text(record.pop("text")), record.pop("spans", None)
    if given is None:
        return Document(text, None, record)
    try:
        spans = _SPANS.validate_python({"spans": given})["spans"]
    except ValidationError as error:
        raise SpanloopError(f"{describe(error)}. {_SHAPE}") from None
    return Document(text, check_spans(text, map(vars, spans)), record)


def _fold_known_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Read "Text" as "text", unless the record has both."""
    record = dict(pairs)
    for key in list(record):
        folded = key.strip().lower()
        if folded in {"text", "spans", "start", "end", "label"} and folded not in record:
            record[folded] = record.pop(key)
    return record


def dump(document: Document, spans: Iterable[Span], **added: Any) -> str:
    found = [{"start": span.start, "end": span.end, "label": span.label} for span in spans]
    line = json.dumps({"text": document.text, "spans": found} | document.extra | added, ensure_ascii=False)
    # Half an emoji cannot be written as UTF-8, and some readers end a line at the other three.
    return re.sub("[\ud800-\udfff\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)
