"""Opening an input file and telling what it holds."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from spanloop.errors import SpanloopError
from spanloop.formats import conll, jsonl
from spanloop.formats.lines import Document, Line, LineError, parse_each
from spanloop.text.spans import MAX_TEXT_LENGTH, check_text

# Room for the longest text with every character escaped.
MAX_LINE_LENGTH = 8 * MAX_TEXT_LENGTH
_SNIFFED_LINES = 500
_UNREAD = {".csv", ".tsv", ".conllu", ".xlsx", ".xls", ".ods", ".docx", ".pdf", ".xml", ".zip"}


def read_documents(path: Path, file_format: str | None = None) -> Iterator[Document]:
    """The texts of a file, in order and as they are needed. The format is "jsonl", "conll" or "lines"."""
    try:
        with _open(path) as file:
            lines = _lines(file)
            head = list(islice(lines, _SNIFFED_LINES))
            read = {"jsonl": jsonl.read, "conll": conll.read, "lines": _plain}[file_format or _sniff(path, head)]
            yield from read(chain(head, lines))
    except LineError as error:
        raise SpanloopError(f"{path}, line {error.number}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SpanloopError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def _open(path: Path) -> Iterator[io.TextIOWrapper]:
    with path.open("rb") as raw:
        content = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        # Bad bytes become surrogates, so that the error can name their line.
        with io.TextIOWrapper(content, encoding="utf-8-sig", errors="surrogateescape") as file:
            yield file


def _lines(file: io.TextIOWrapper) -> Iterator[Line]:
    for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
        if len(text) == MAX_LINE_LENGTH:
            raise LineError(number, f"A line may have {MAX_LINE_LENGTH:,} characters. Split the text.")
        if re.search("[\0\udc80-\udcff]", text):
            raise LineError(number, "This is not UTF-8 text. Save the file as UTF-8.")
        # Joining files that Windows saved leaves a byte-order mark at each seam.
        yield Line(number, text.removesuffix("\n").removeprefix("\ufeff"))


def _sniff(path: Path, head: list[Line]) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    filled = [line.text.strip() for line in head if line.text.strip()]
    if suffix in {".jsonl", ".ndjson", ".json"} or 2 * sum(map(jsonl.resembles, filled)) > len(filled):
        return "jsonl"
    if suffix in {".conll", ".iob", ".iob2", ".bio"} or conll.resembles(head):
        return "conll"
    if suffix in _UNREAD:
        raise SpanloopError(
            f"{path}: {suffix} files are not read. Save it as JSONL, two-column CoNLL or one text a line, "
            "or give --format if it is one of those."
        )
    return "lines"


def _plain(lines: Iterator[Line]) -> Iterator[Document]:
    return parse_each(lines, lambda text: Document(check_text(text)))
