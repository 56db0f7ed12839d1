"""Writing one JSON object a line: {"text": "...", "spans": [{"start": 0, "end": 4, "label": "ORG"}]}."""

import json
import re
from collections.abc import Iterable
from typing import Any

from spanloop.formats.lines import Document
from spanloop.text.spans import Span


def dump(document: Document, spans: Iterable[Span] | None, **added: Any) -> str:
    """Without `spans`, the text is unlabelled."""
    own = {"text": document.text} | ({} if spans is None else {"spans": as_records(spans)})
    return one_line(own | {name: value for name, value in document.extra.items() if name not in own} | added)


def as_records(spans: Iterable[Span]) -> list[dict[str, Any]]:
    return [{"start": span.start, "end": span.end, "label": span.label} for span in spans]


def one_line(value: Any) -> str:
    # Half an emoji cannot be written as UTF-8, and some readers end a line at the other three.
    line = json.dumps(value, ensure_ascii=False)
    return re.sub("[\ud800-\udfff\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)
