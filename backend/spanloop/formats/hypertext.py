"""A HyperText tag: the text of its HTML, parsed as a browser does, with a line break between blocks.

The editor writes a place twice: as an XPath with an offset in that node, and as a "global offset", which counts the
code points of all text nodes, seen or not, and one for each <br>.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from spanloop.errors import SpanloopError
from spanloop.formats.surfaces import Value, code_points, utf16_length, whole

MAX_DEPTH = 500  # browsers flatten anything past 512
MAX_PATH_CHARACTERS = 100_000_000  # of all its nodes' XPaths, which grow with their number times their depth
_MAX_UNCLOSED = 20_000
_TOO_DEEP = f"Its HTML has over {MAX_DEPTH} elements open at once. Close or remove some."
_INLINE = re.compile(
    "a|abbr|b|bd[io]|big|cite|code|data|del|dfn|em|font|i|ins|kbd|label|mark|nobr|q|s|samp|small|span|strike|strong|"
    "su[bp]|time|tt|u|var|wbr"
)
_REMOVED = frozenset({"-comment", "script", "iframe"})  # by the editor, before it shows the page
_UNSEEN = frozenset({"style", "title", "noscript"})
_NEVER_CLOSED = "a|area|base|br|col|dd|dt|embed|hr|img|input|li|link|meta|option|p|param|source|td|th|tr|track|wbr"
_TAG = re.compile(rf"<(/?)(?!(?:{_NEVER_CLOSED})[\s/>])([a-z][^\s<>/]*)")


class _Node(NamedTuple):
    """A text node."""

    path: str
    text: str
    start: int  # in our text
    global_start: int


class HyperText:
    def __init__(self, html: str, inline: bool = False) -> None:
        """An inline tag shows its HTML inside a <div>, and any other as a page of its own."""
        _check_depth(html)
        parser = LexborHTMLParser(html, is_fragment=inline)
        self._nodes: list[_Node] = []
        self._starts: dict[str, int] = {}  # of each element and text node, by its path
        self._parts: list[str] = []
        self._length = self._global_length = self._path_characters = 0
        self._walk(parser.root if inline else parser.body and parser.body.first_child, "", seen=True)
        self.text = "".join(self._parts)

    def locate(self, value: Value) -> tuple[int, int]:
        if offsets := value.get("globalOffsets"):
            start, end = whole(offsets["start"]), whole(offsets["end"])
            first = self._nodes[max(0, bisect_right(self._nodes, start, key=lambda node: node.global_start) - 1)]
            last = self._nodes[max(0, bisect_left(self._nodes, end, key=lambda node: node.global_start) - 1)]
            return start - first.global_start + first.start, end - last.global_start + last.start
        return self._offset(value["start"], value["startOffset"]), self._offset(value["end"], value["endOffset"])

    def place(self, start: int, end: int) -> Value:
        first = self._nodes[bisect_right(self._nodes, start, key=lambda node: node.start) - 1]
        last = self._nodes[bisect_left(self._nodes, end, key=lambda node: node.start) - 1]
        start, end = start - first.start, end - last.start
        return {
            "start": first.path,
            "end": last.path,
            "startOffset": utf16_length(first.text[:start]),
            "endOffset": utf16_length(last.text[:end]),
            "globalOffsets": {"start": first.global_start + start, "end": last.global_start + end},
        }

    def _offset(self, path: str, units: object) -> int:
        start = self._starts[path]
        return start + code_points(self.text[start : start + whole(units)], whole(units))

    def _walk(self, first: LexborNode | None, parent: str, seen: bool) -> None:
        if parent.count("/") > MAX_DEPTH:
            raise SpanloopError(_TOO_DEEP)
        counts: Counter[str] = Counter()
        for child in _children(first):
            name = "text()" if isinstance(child, str) else str(child.tag).lower()
            counts[name] += 1
            path = f"{parent}/{name}[{counts[name]}]"
            self._path_characters += len(path)
            if self._path_characters > MAX_PATH_CHARACTERS:
                raise SpanloopError("Its HTML has too many elements for how deeply they are nested. Split it.")
            if isinstance(child, str):
                self._starts[path] = self._length
                self._nodes.append(_Node(path, child, self._length, self._global_length))
                self._write(child if seen else " " * len(child), counted=True)
            elif name == "br":
                self._write("\n", counted=True)
            else:
                self._part_from(name)
                self._starts[path] = self._length
                self._walk(child.first_child, path, seen and name not in _UNSEEN)
                self._part_from(name)

    def _part_from(self, element: str) -> None:
        if not _INLINE.fullmatch(element) and self._parts and not self._parts[-1].endswith("\n"):
            self._write("\n", counted=False)

    def _write(self, text: str, counted: bool) -> None:
        self._parts.append(text)
        self._length += len(text)
        self._global_length += counted * len(text)


def _children(node: LexborNode | None) -> Iterator[LexborNode | str]:
    """Elements, and between them the text. Text on both sides of something removed is one node."""
    text: list[str] = []
    while node is not None:
        if node.tag == "-text":
            text.append(node.text_content or "")
        elif node.tag not in _REMOVED:
            yield from ["".join(text)] if text else []
            yield node
            text = []
        node = node.next
    yield from ["".join(text)] if text else []


def _check_depth(html: str) -> None:
    """Roughly, before the parser, whose time grows with the square of it."""
    opened: Counter[str] = Counter()
    depth = 0
    for closing, name in (match.groups() for match in _TAG.finditer(html.lower())):
        change = -bool(opened[name]) if closing else 1
        opened[name] += change
        if (depth := depth + change) > _MAX_UNCLOSED:
            raise SpanloopError(_TOO_DEEP)
