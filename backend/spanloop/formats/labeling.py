"""A Label Studio labeling config, and its task data and results to and from spans."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml import ElementTree

from spanloop.errors import SpanloopError
from spanloop.text.spans import Span, check_text
from spanloop.text.words import mend_surrogates

Region = dict[str, Any]

_COLOURS = "#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#ff9da7", "#9c755f"


@dataclass(frozen=True)
class Labeling:
    """The Labels tag that Spanloop fills in, and the Text that it marks."""

    from_name: str
    to_name: str
    data_key: str
    labels: tuple[str, ...]  # as Label Studio saves them: the alias, where there is one
    aliases: Mapping[str, str]  # by the label's value
    ignored: tuple[str, ...]  # the config's other Labels tags

    def text_of(self, data: Mapping[str, Any]) -> str:
        # An uploaded text file leaves its lines under this key.
        value: Any = data.get(self.data_key, data.get("$undefined$"))
        if value is None:
            value = data
            for key in self.data_key.split("."):
                value = value.get(key) if isinstance(value, dict) else None
        if type(value) not in (str, int):
            raise SpanloopError(f"Its data has no text under {self.data_key!r}. Add it, or change the config.")
        return mend_surrogates(check_text(str(value)))

    def spans_of(self, result: Iterable[Region], text: str) -> list[Span]:
        """The spans under our tag. A region's own `text` is not reliable, so only its offsets are read."""
        spans = set()
        for region in result:
            value = region.get("value")
            if region.get("from_name") != self.from_name or not isinstance(value, dict):
                continue
            start, end, labels = value.get("start"), value.get("end"), value.get("labels")
            if (
                type(start) is int
                and type(end) is int
                and isinstance(labels, list)
                and 0 <= start < min(end, len(text))
            ):
                spans |= {Span(start, min(end, len(text)), self.saved_name(str(label))) for label in labels}
        return sorted(spans)

    def saved_name(self, label: str) -> str:
        return label if label in self.labels else self.aliases.get(label, label)

    def result_of(self, spans: Iterable[Span], text: str, id_prefix: str) -> list[Region]:
        return [
            {
                "id": f"{id_prefix}{index}",
                "from_name": self.from_name,
                "to_name": self.to_name,
                "type": "labels",
                "value": {
                    "start": span.start,
                    "end": span.end,
                    "text": text[span.start : span.end],
                    "labels": [span.label],
                },
            }
            | ({} if span.score is None else {"score": span.score})
            for index, span in enumerate(spans)
        ]


@lru_cache(maxsize=64)
def parse_config(config: str) -> Labeling:
    try:
        root = ElementTree.fromstring(config)
    except (ParseError, ValueError) as error:
        raise SpanloopError(f"The labeling config is not valid XML ({error}).") from None
    texts = {tag.get("name"): tag for tag in root.iter("Text") if tag.get("valueType", "text").lower() == "text"}
    controls = list(root.iter("Labels"))
    for control in controls:
        text = texts.get(control.get("toName"))
        key = None if text is None else re.fullmatch(r"\$([^$]+)", text.get("value", "").strip())
        saved = {
            tag.get("value"): tag.get("alias") or tag.get("value") for tag in control.iter("Label") if tag.get("value")
        }
        if key and saved and control.get("name"):
            others = tuple(other.get("name") for other in controls if other is not control)
            labels = tuple(dict.fromkeys(saved.values()))
            return Labeling(control.get("name"), control.get("toName"), key[1], labels, saved, others)
    raise SpanloopError(
        "The labeling config has nothing to tag. It needs a Labels tag with at least one Label, "
        "whose toName is a Text tag that holds the text itself (value=$text)."
    )


def write_config(labels: Sequence[str]) -> str:
    view = Element("View")
    control = SubElement(view, "Labels", name="label", toName="text")
    for index, label in enumerate(labels):
        SubElement(control, "Label", value=label, background=_COLOURS[index % len(_COLOURS)])
    SubElement(view, "Text", name="text", value="$text")
    indent(view)
    return tostring(view, encoding="unicode")
