"""A tag on each token, as spans: IO, IOB1, IOB2, BIOES, BILOU and BMES, or a part of speech."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from spanloop.text.spans import Span
from spanloop.text.words import Offsets

OUTSIDE = {"O", "o"}
UNTAGGED = "_"
_PREFIXED = re.compile(r"([BIESLUM])[-_](\S.*)", re.IGNORECASE)
_SUFFIXED = re.compile(r"(\S+)[-_]([BIES])")
# For a file of one kind of entity, whose tags are B, I and O alone.
_UNNAMED = "ENTITY"

Tag = tuple[str, str] | None  # its prefix and its label; None for O


@lru_cache(maxsize=1000)
def is_prefixed(tag: str) -> bool:
    return bool(_PREFIXED.fullmatch(tag) or _SUFFIXED.fullmatch(tag))


def parse_tags(tags: Collection[str]) -> dict[str, Tag]:
    """All the tags of a file. Without any O, bare ones are parts of speech, and equal neighbours are separate spans."""
    outside = OUTSIDE | {UNTAGGED} | ({"0", "-"} if any(map(is_prefixed, tags)) else set())
    named, bare = set(tags) - outside, "S" if OUTSIDE.isdisjoint(tags) else "I"
    parsed: dict[str, Tag] = dict.fromkeys(outside)
    for tag in named:
        if match := _PREFIXED.fullmatch(tag):
            parsed[tag] = match[1].upper(), match[2]
        elif match := _SUFFIXED.fullmatch(tag):
            parsed[tag] = match[2], match[1]
        else:
            parsed[tag] = (tag, _UNNAMED) if "B" in named and named <= set("BIESM") else (bare, tag)
    return parsed


def spans_of(tags: Iterable[Tag], tokens: Offsets) -> tuple[Span, ...]:
    spans: list[Span] = []
    open_label = None
    for tag, (start, end) in zip(tags, tokens.tolist(), strict=True):
        prefix, label = tag or ("O", None)
        if label is not None:
            spans.append(Span(spans.pop().start if prefix in "IMEL" and label == open_label else start, end, label))
        open_label = label if prefix in "BIM" else None
    return tuple(spans)
