"""A Label Studio labeling config: what is shown, and which tags mark spans in it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml import ElementTree

from spanloop.errors import SpanloopError
from spanloop.formats.page import Control, Page
from spanloop.formats.sources import KINDS, VARIABLE, Fetch, Source
from spanloop.text.spans import Example
from spanloop.text.tags import check_label_count
from spanloop.text.words import TEXT_BREAK

MAX_CONFIG_LENGTH, MAX_CONFIG_DEPTH, MAX_CONFIG_KEYS = 1_000_000, 100, 100
MAX_TEMPLATE_LENGTH = 10_000  # it is copied into each task
_CONTROLS = "labels", "hypertextlabels", "paragraphlabels"
_COLOURS = "#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#ff9da7", "#9c755f"


def _no_fetch(url: str) -> str:
    raise SpanloopError(f"Its text is at {url[:100]!r}, and not in its data.")


@dataclass(frozen=True)
class Labeling:
    sources: tuple[Source, ...]  # only those that a control marks
    controls: tuple[Control, ...]
    ignored: tuple[str, ...]  # why each other Labels tag cannot be filled in

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(label for control in self.controls for label in control.saved)

    @property
    def data_key(self) -> str:
        return self.sources[0].keys[0]

    def values_in(self, data: Mapping[str, Any]) -> list[Any]:
        """One for each source. A task may lack some of its texts, but not all."""
        values = [source.value_in(data) for source in self.sources]
        if all(value is None for value in values):
            raise SpanloopError(f"Its data has no text under {self.data_key!r}. Add it, or change the config.")
        return values

    def read(self, data: Mapping[str, Any], fetch: Fetch = _no_fetch) -> Page:
        pairs = zip(self.sources, self.values_in(data), strict=True)
        return self.page([source.content(value, fetch) for source, value in pairs])

    def page(self, contents: Sequence[Any]) -> Page:
        return Page(self.sources, self.controls, contents)

    def split(self, example: Example, marked: Collection[str] | None = None) -> Iterator[Example]:
        return (part for _, part in self.parts(example, marked))

    def parts(self, example: Example, marked: Collection[str] | None = None) -> Iterator[tuple[int, Example]]:
        """A task's example as one for each of its texts, each with its start and the labels that are on offer there.

        None were in a text that was not among those `marked` at the time.
        """
        start = 0
        for source, text in zip(self.sources, example.text.split(TEXT_BREAK, len(self.sources) - 1), strict=False):
            offered = frozenset(label for one in self.controls if source.name in one.to_names for label in one.saved)
            offered = offered if marked is None or source.name in marked else frozenset()
            spans = (span for span in example.spans if start <= span.start < start + len(text))
            shifted = tuple(span.moved(-start) for span in spans)
            yield start, Example(text, shifted, offered if example.labels is None else offered & example.labels)
            start += len(text) + len(TEXT_BREAK)

    def renamed_since(self, old: Labeling) -> dict[str, str]:
        """Labels that are still there, but that we now call something else."""
        controls = {control.name: control for control in self.controls}
        return {
            label: controls[control.name].labels[spelling]
            for control in old.controls
            for spelling, label in control.labels.items()
            if control.name in controls and controls[control.name].labels.get(spelling, label) != label
        }


@lru_cache(maxsize=64)
def parse_config(config: str) -> Labeling:
    tags = _read_tags(config)
    sources = {
        tag.get("name"): _source(tag) for tag in tags if tag.tag in KINDS and VARIABLE.search(tag.get("value", ""))
    }
    usable, ignored = [], []
    for tag in tags:
        if tag.tag in _CONTROLS and tag.get("name"):
            if not _spellings(tag):
                ignored.append(f"{tag.get('name')!r} lists no Label")
            elif not sources.keys() & _targets(tag):
                ignored.append(
                    f"{tag.get('name')!r} marks no Text, HyperText or Paragraphs tag with a $key in its value"
                )
            else:
                usable.append(tag)
    if not usable:
        reasons = "; ".join(ignored[:5]) or "it has no Labels, HyperTextLabels or ParagraphLabels tag"
        raise SpanloopError(f"The labeling config has nothing to tag: {reasons}.")
    check_label_count(sum(len(set(_spellings(tag).values())) for tag in usable))
    uses = Counter(saved for tag in usable for saved in set(_spellings(tag).values()))
    controls = tuple(_control(tag, {saved for saved, count in uses.items() if count > 1}) for tag in usable)
    marked = {name for control in controls for name in control.to_names}
    labeling = Labeling(tuple(source for name, source in sources.items() if name in marked), controls, tuple(ignored))
    if (count := sum(len(source.keys) for source in labeling.sources)) > MAX_CONFIG_KEYS:
        raise SpanloopError(f"The labeling config's texts use {count:,} $keys, and the limit is {MAX_CONFIG_KEYS}.")
    if (count := sum(len(source.template) for source in labeling.sources)) > MAX_TEMPLATE_LENGTH:
        raise SpanloopError(
            f"The values of the config's texts have {count:,} characters; the limit is {MAX_TEMPLATE_LENGTH:,}."
        )
    return labeling


def _read_tags(config: str) -> list[Element]:
    if len(config) > MAX_CONFIG_LENGTH:
        raise SpanloopError(
            f"The labeling config has {len(config):,} characters, and the limit is {MAX_CONFIG_LENGTH:,}."
        )
    try:
        root = ElementTree.fromstring(config)
    except (LookupError, ParseError, ValueError) as error:
        raise SpanloopError(f"The labeling config is not valid XML ({error}).") from None
    level = [root]
    for _ in range(MAX_CONFIG_DEPTH):
        level = [child for tag in level for child in tag]
    if level:
        raise SpanloopError(f"The labeling config is nested over {MAX_CONFIG_DEPTH} deep, which is the limit.")
    for tag in root.iter():  # the editor ignores letter case in both
        tag.tag, tag.attrib = tag.tag.lower(), {name.lower(): value for name, value in tag.attrib.items()}
    return list(root.iter())


def _source(tag: Element) -> Source:
    by_url = tag.get("valuetype", "").lower() == "url"
    return Source(
        name=tag.get("name", ""),
        kind=tag.tag,
        template=tag.get("value", ""),
        by_url=by_url,
        inline=tag.get("inline") == "true",
        text_key=tag.get("textkey", "text"),
        encoding=tag.get("encoding", "none"),
        saves_text=tag.get("savetextresult", "no" if by_url else "yes") != "no",
    )


def _targets(tag: Element) -> list[str]:
    return [name.strip() for name in tag.get("toname", "").split(",")]


def _spellings(tag: Element) -> dict[str, str]:
    """What Label Studio saves for each label's value: its alias, where it has one."""
    return {value: label.get("alias") or value for label in tag.iter("label") if (value := label.get("value"))}


def _control(tag: Element, shared: set[str]) -> Control:
    name, spellings = tag.get("name", ""), _spellings(tag)
    ours = {saved: f"{name}/{saved}" if saved in shared else saved for saved in spellings.values()}
    return Control(
        name=name,
        to_names=tuple(_targets(tag)),
        result_type=tag.tag,
        several=tag.get("choice", "").lower() == "multiple",
        labels={value: ours[saved] for value, saved in spellings.items()} | ours,
        saved={label: saved for saved, label in ours.items()},
    )


def write_config(labels: Sequence[str]) -> str:
    view = Element("View")
    control = SubElement(view, "Labels", name="label", toName="text")
    for index, label in enumerate(labels):
        SubElement(control, "Label", value=label, background=_COLOURS[index % len(_COLOURS)])
    SubElement(view, "Text", name="text", value="$text")
    indent(view)
    return tostring(view, encoding="unicode")
