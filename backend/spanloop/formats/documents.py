"""Opening an input file and telling what it holds."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from spanloop.errors import SpanloopError
from spanloop.formats import conll, conllu, json_files, tables
from spanloop.formats.lines import SNIFFED_LINES, Document, Line, LineError, blame, unfenced
from spanloop.formats.options import FileFormat, ReadOptions
from spanloop.text.spans import MAX_TEXT_LENGTH, check_text

# A JSON export is often one line.
MAX_LINE_LENGTH = 500_000_000
_SNIFFED_CHARACTERS = 10_000  # of each line
_UNREAD = {".xlsx", ".xls", ".ods", ".doc", ".docx", ".odt", ".rtf", ".pdf", ".xml", ".zip", ".parquet"}
_TEXT_FILES = {".txt", ".text", ".md"}
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_documents(path: Path, options: ReadOptions = ReadOptions()) -> Iterator[Document]:  # noqa: B008
    """The texts of a file or a folder, in order."""
    if path.is_dir():
        return _read_folder(path, options)
    if not options.format and _suffix(path) in _UNREAD:
        raise SpanloopError(f"{path}: {_suffix(path)} files are not read. Save it as CSV, JSON or plain text.")
    return _read_file(path, options)


def _read_file(path: Path, options: ReadOptions) -> Iterator[Document]:
    try:
        with _open(path, options) as file:
            lines = _lines(file, options)
            lines = lines if options.format == FileFormat.TEXT else unfenced(lines)
            head = list(islice(lines, SNIFFED_LINES))
            yield from _READERS[options.format or _sniff(path, head, options)](chain(head, lines), options)
    except LineError as error:
        raise SpanloopError(f"{path}, line {error.number}: {error}") from None
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise SpanloopError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _read_folder(folder: Path, options: ReadOptions) -> Iterator[Document]:
    names = (path.relative_to(folder) for path in folder.rglob("*") if _suffix(path) in _TEXT_FILES and path.is_file())
    files = sorted(name for name in names if not any(part.startswith((".", "__MACOSX")) for part in name.parts))
    if not files:
        raise SpanloopError(f"{folder} holds no .txt, .text or .md file. Name a folder that does, or one file.")
    for name in files:
        for document in _read_file(folder / name, replace(options, format=options.format or FileFormat.TEXT)):
            yield replace(document, extra={"file": name.as_posix()} | document.extra)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _open(path: Path, options: ReadOptions) -> Iterator[io.TextIOWrapper]:
    with path.open("rb") as raw:
        content = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        # Bad bytes become surrogates, so that the error can name their line. Line ends stay, as offsets count them.
        errors = "replace" if options.replace_bad_bytes else "surrogateescape"
        try:
            file = io.TextIOWrapper(content, encoding=options.encoding, errors=errors, newline="")
        except LookupError:
            raise SpanloopError(f"There is no encoding {options.encoding[:50]!r}. Try cp1252 or utf-16.") from None
        with file:
            yield file


def _lines(file: io.TextIOWrapper, options: ReadOptions) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
        if len(line) == MAX_LINE_LENGTH:
            raise LineError(number, f"A line may have {MAX_LINE_LENGTH:,} characters. Split the file.")
        if (bad := _NOT_TEXT.search(line)) and not options.replace_bad_bytes:
            raise LineError(
                number,
                f"This is not {options.encoding.upper().removesuffix('-SIG')} text: it has the byte "
                f"{ord(bad[0]) % 256:#04x}. Name its --encoding, such as cp1252 or utf-16, "
                "or give --replace-bad-bytes if only a few are damaged.",
            )
        text = line.rstrip("\r\n")
        # Joining files that Windows saved leaves a byte-order mark at each seam.
        yield Line(number, text.removeprefix("\ufeff"), line[len(text) :])


def _sniff(path: Path, head: list[Line], options: ReadOptions) -> FileFormat:
    suffix, head = _suffix(path), [line._replace(text=line.text[:_SNIFFED_CHARACTERS]) for line in head]
    if suffix in {".jsonl", ".ndjson", ".json"} or json_files.resembles(head):
        return FileFormat.JSON
    if conllu.resembles(head) or suffix == ".conllu":
        return FileFormat.CONLLU
    if suffix in {".conll", ".iob", ".iob2", ".bio", ".bmes"} or options.tag_column:
        return FileFormat.CONLL
    if tables.holds_texts(head):
        return FileFormat.CSV
    if conll.resembles(head):
        return FileFormat.CONLL
    return FileFormat.CSV if suffix in {".csv", ".tsv"} or options.text_column else FileFormat.LINES


def _each_line(lines: Iterable[Line], options: ReadOptions) -> Iterator[Document]:
    for line in lines:
        if line.text.strip():
            with blame(line.number):
                check_text(line.text)
            yield Document(line.text)


def _whole_file(lines: Iterable[Line], options: ReadOptions) -> Iterator[Document]:
    text = io.StringIO(newline="")
    for line in lines:
        text.write(line.text + line.ending)
        if text.tell() > MAX_TEXT_LENGTH:
            raise LineError(line.number, f"A text may have {MAX_TEXT_LENGTH:,} characters. Split the file.")
    yield Document(text.getvalue())


_READERS: dict[FileFormat, Callable[[Iterable[Line], ReadOptions], Iterator[Document]]] = {
    FileFormat.JSON: json_files.read,
    FileFormat.JSONL: json_files.read,
    FileFormat.CSV: tables.read,
    FileFormat.CONLL: conll.read,
    FileFormat.CONLLU: conllu.read,
    FileFormat.LINES: _each_line,
    FileFormat.TEXT: _whole_file,
}
