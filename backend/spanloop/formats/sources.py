"""An object tag of a labeling config, and how it finds its text in a task's data."""

import base64
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from spanloop.errors import SpanloopError
from spanloop.formats.hypertext import HyperText
from spanloop.formats.surfaces import PlainText, Surface, Turns
from spanloop.text.spans import check_length, check_text
from spanloop.text.words import mend_surrogates

Fetch = Callable[[str], str]

KINDS = TEXT, HYPERTEXT, PARAGRAPHS = "text", "hypertext", "paragraphs"
VARIABLE = re.compile(r"\$([\w\[\].{}]+)", re.ASCII)
# An uploaded text file leaves its lines, or its address, under this key.
UPLOADED = "$undefined$"
_INDEX = re.compile("0|[1-9][0-9]{0,17}")
_MAX_LIST_DEPTH = 100


@dataclass(frozen=True)
class Source:
    name: str
    kind: str
    template: str  # "$key", or text with such keys in it
    by_url: bool = False
    inline: bool = False
    text_key: str = "text"
    encoding: str = "none"
    saves_text: bool = True  # whether a region repeats its text, which a project may keep out of Label Studio

    @property
    def keys(self) -> list[str]:
        return VARIABLE.findall(self.template)

    def value_in(self, data: Mapping[str, Any]) -> Any:
        """None if the data has none of its keys."""
        found = {key: _look_up(data, key) for key in self.keys}
        if all(value is None for value in found.values()):
            if UPLOADED not in data:
                return None
            found[self.keys[0]] = data[UPLOADED]
        if VARIABLE.fullmatch(self.template):
            return found[self.keys[0]]
        texts = {key: _as_javascript(value, key in data) for key, value in found.items()}
        check_length(sum(len(texts[key]) for key in self.keys))
        return VARIABLE.sub(lambda match: texts[match[1]], self.template)

    def content(self, value: Any, fetch: Fetch) -> Any:
        if not self.by_url or value is None:
            return value
        try:
            return json.loads(fetch(str(value))) if self.kind == PARAGRAPHS else fetch(str(value))
        except ValueError, RecursionError:
            raise SpanloopError(f"The file at its {self.template} must be JSON, for a Paragraphs tag.") from None

    def surface(self, content: Any) -> Surface:
        if content is None:
            return PlainText("")
        if self.kind == PARAGRAPHS:
            return Turns(content, self.text_key)
        if isinstance(content, dict):
            raise SpanloopError(f"Its {self.template} is an object, and not a text. Name the key inside it.")
        text = mend_surrogates(check_text(self._decode(_as_javascript(content))))
        return HyperText(text, self.inline) if self.kind == HYPERTEXT else PlainText(text)

    def _decode(self, text: str) -> str:
        if self.encoding == "none":
            return text
        try:
            return base64.b64decode(text).decode("latin-1" if self.encoding == "base64" else "utf-8")
        except ValueError:
            raise SpanloopError(f"Its {self.keys[0]!r} is not {self.encoding}, as the config says it is.") from None


def _look_up(data: Mapping[str, Any], key: str) -> Any:
    if key in data:
        return data[key]
    value: Any = data
    for step in re.findall(r"[^.\[\]]+", key):
        if isinstance(value, list):
            value = value[int(step)] if _INDEX.fullmatch(step) and int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def _as_javascript(value: Any, present: bool = True, depth: int = 0) -> str:
    """As the editor prints it, since the offsets that follow depend on that."""
    if value is None:
        return "null" if present else "undefined"
    if isinstance(value, list):
        if depth == _MAX_LIST_DEPTH:
            raise SpanloopError(
                f"Its text is in lists that are nested over {_MAX_LIST_DEPTH} deep. Give it as a string."
            )
        return ",".join("" if item is None else _as_javascript(item, depth=depth + 1) for item in value)
    if isinstance(value, dict):
        return "[object Object]"
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
