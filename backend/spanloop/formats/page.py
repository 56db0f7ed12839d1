"""One task as the annotator sees it: its texts joined into one, and its regions to and from spans in that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from spanloop.formats.sources import Source
from spanloop.formats.surfaces import Surface, Value
from spanloop.text.spans import Span, check_length, check_text
from spanloop.text.words import TEXT_BREAK

Region = dict[str, Any]


@dataclass(frozen=True)
class Control:
    """A Labels tag. Our name for a label is the saved one, or "tag/label" if two tags share that."""

    name: str
    to_names: tuple[str, ...]
    result_type: str
    several: bool  # whether one region may hold several labels
    labels: Mapping[str, str]  # our name, by value and by alias
    saved: Mapping[str, str]  # what Label Studio saves, by our name


class _Part(NamedTuple):
    source: Source
    surface: Surface
    start: int


class Answer(NamedTuple):
    spans: list[Span]
    misplaced: int  # regions that lie outside the text, in whole or in part


class Page:
    def __init__(self, sources: Sequence[Source], controls: Sequence[Control], contents: Sequence[Any]) -> None:
        self.contents, self._controls = list(contents), {control.name: control for control in controls}
        self._parts: dict[str, _Part] = {}
        texts: list[str] = []
        for source, content in zip(sources, contents, strict=True):
            surface = source.surface(content)
            self._parts[source.name] = _Part(source, surface, sum(map(len, texts)) + len(texts))
            texts.append(surface.text if len(sources) == 1 else surface.text.replace(TEXT_BREAK, "\n"))
            check_length(sum(map(len, texts)))
        self.text = check_text(TEXT_BREAK.join(texts))

    @cached_property
    def labels(self) -> dict[str, tuple[str, Control]]:
        """Our name for a label and its control, by that name or by either spelling in the config."""
        spelled = {name: (label, one) for one in self._controls.values() for name, label in one.labels.items()}
        return spelled | {label: (label, one) for one in self._controls.values() for label in one.saved}

    def answer(self, result: Iterable[Region]) -> Answer:
        """What our controls hold. A region's own `text` is not reliable, so only its offsets are read."""
        spans, misplaced = set(), 0
        for region in result:
            control, value = self._controls.get(str(region.get("from_name"))), region.get("value")
            if control is None or not isinstance(value, dict) or not (labels := labels_in(value)):
                continue
            try:
                part = self._parts[region["to_name"] if len(control.to_names) > 1 else control.to_names[0]]
                start, end = part.surface.locate(value)
            except LookupError, OverflowError, TypeError, ValueError:
                misplaced += 1
                continue
            length = len(part.surface.text)
            misplaced += not 0 <= start < end <= length
            if 0 <= start < min(end, length):
                place = part.start + start, part.start + min(end, length)
                spans |= {Span(*place, control.labels.get(label, label)) for label in labels}
        return Answer(sorted(spans), misplaced)

    def showable(self, spans: Iterable[Span]) -> list[Span]:
        """Each span that has a control in its text, ending where that text does."""
        return [span for span, _, _ in self._placed(spans)]

    def result_of(self, spans: Iterable[Span], id_prefix: str) -> list[Region]:
        regions: dict[object, list[tuple[Span, Control, _Part]]] = defaultdict(list)
        for place, (span, control, part) in enumerate(self._placed(spans)):
            regions[(span.start, span.end, control.name) if control.several else place].append((span, control, part))
        return [self._region(f"{id_prefix}{index}", group) for index, group in enumerate(regions.values())]

    def _placed(self, spans: Iterable[Span]) -> Iterator[tuple[Span, Control, _Part]]:
        for span in spans:
            label, control = self.labels.get(span.label, ("", None))
            for part in self._parts.values():
                end = part.start + len(part.surface.text)
                if part.start <= span.start < end and control and part.source.name in control.to_names:
                    yield Span(span.start, min(span.end, end), label, span.score), control, part

    def _region(self, region_id: str, group: Sequence[tuple[Span, Control, _Part]]) -> Region:
        span, control, part = group[0]
        value = part.surface.place(span.start - part.start, span.end - part.start)
        value |= {"text": self.text[span.start : span.end]} if part.source.saves_text else {}
        value[control.result_type] = [control.saved[one.label] for one, _, _ in group]
        region = {"id": region_id, "from_name": control.name, "to_name": part.source.name, "type": control.result_type}
        return region | {"value": value} | ({} if span.score is None else {"score": span.score})


def labels_in(value: Value) -> list[str]:
    """Under whichever of the three keys; `htmllabels` is an older name."""
    for key in "labels", "hypertextlabels", "paragraphlabels", "htmllabels":
        if labels := value.get(key):
            return list(map(str, labels if isinstance(labels, list) else [labels]))
    return []
