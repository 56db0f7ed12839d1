"""Term lists: a table of terms and labels, a JSON object, or files of one term a line, named after their label."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from spanloop.errors import SpanloopError, describe
from spanloop.formats.lines import Line, LineError, fold
from spanloop.formats.table_headers import even_rows, named_header
from spanloop.formats.table_rows import read_rows
from spanloop.text.words import split_words

TermLists = Mapping[str, Sequence[str]]

MAX_BYTES = 50_000_000
MAX_TERM_WORDS = 100
_LISTS = TypeAdapter(dict[str, list[str]])
_TERM_NAMES = "term", "terms", "text", "name", "phrase", "word", "entity", "pattern"
_LABEL_NAMES = "label", "labels", "type", "tag", "class", "category", "entity_type"
_SHAPE = "Give each row a term and its label, under the headers term and label."


def read_terms(source: str | TermLists) -> TermLists:
    """Each label's terms. A file is read again when it changes."""
    if not isinstance(source, str):
        return source
    path = Path(source)
    try:
        files = (
            sorted(file for file in path.glob("[!.]*") if file.suffix.lower() == ".txt") if path.is_dir() else [path]
        )
        return _read(path, tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files))
    except OSError as error:
        raise SpanloopError(f"Cannot read the terms in {path}: {error.strerror}. Check SPANLOOP_TERMS.") from None


@lru_cache(4)
def _read(path: Path, files: tuple[tuple[Path, int, int], ...]) -> TermLists:
    if sum(size for _, size, _ in files) > MAX_BYTES:
        raise SpanloopError(f"The terms in {path} take over {MAX_BYTES:,} bytes. Leave the rarest out.")
    lists = defaultdict(list)
    spellings: dict[str, str] = {}
    for file, _, _ in files:
        for term, label in _read_file(file):
            if len(term) > MAX_TERM_WORDS and len(split_words(term)) > MAX_TERM_WORDS:
                raise SpanloopError(f"{file}: the term {term[:40]!r} has over {MAX_TERM_WORDS} words. Remove it.")
            if term.strip():
                lists[spellings.setdefault(label.strip().casefold(), label.strip())].append(term.strip())
    if not lists:
        raise SpanloopError(f"{path} holds no terms. Give a CSV of terms and labels, or a folder of LABEL.txt files.")
    return dict(lists)


def _read_file(file: Path) -> list[tuple[str, str]]:
    try:
        content = file.read_text(encoding="utf-8-sig")
        if "\0" in content:
            raise UnicodeError
        if file.suffix.lower() == ".json":
            return [(term, label) for label, terms in _LISTS.validate_json(content).items() for term in terms]
        if file.suffix.lower() == ".txt" and "\t" not in content:
            return [(term, file.stem) for term in content.splitlines()]
        return list(_table([Line(number, text) for number, text in enumerate(content.split("\n"), 1)]))
    except UnicodeError:
        raise SpanloopError(f"{file} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except ValidationError as error:
        shape = json.dumps({"LOC": ["Oslo", "New York"]})
        raise SpanloopError(f"{file}: {describe(error)}. Write it as {shape}.") from None
    except LineError as error:
        raise SpanloopError(f"{file}, line {error.number}: {error}") from None


def _table(lines: Sequence[Line]) -> Iterator[tuple[str, str]]:
    if header := named_header(lines[:100], _LABEL_NAMES):
        names = list(map(fold, header.names))
        rows = list(read_rows(lines[header.line :], header.separator, True, header.padded))
        label = next(names.index(known) for known in _LABEL_NAMES if known in names)
        others = [names.index(known) for known in _TERM_NAMES if known in names]
        others = others or [index for index, known in enumerate(names) if known and index != label]
        if not others or (len(others) > 1 and names[others[0]] not in _TERM_NAMES):
            raise LineError(header.line, f"No column of {header.names[:20]} is called term. {_SHAPE}")
        term, width = others[0], len(names)
    else:
        separator, top = even_rows(lines[:100])
        rows = list(read_rows(lines[top[0].line - 1 :], separator, strict=True)) if top else []
        if all(len(row.cells) == 1 for row in rows):
            raise LineError(1, f"There is no column of labels. {_SHAPE} Or name the file LABEL.txt.")
        # Labels repeat, and terms do not.
        first, second = (len({cell for row in rows for cell in row.cells[at : at + 1]}) for at in (0, 1))
        term, label, width = (1, 0, 2) if first < second else (0, 1, 2)
    for line, cells in rows:
        if any(map(str.strip, cells[width:])) or not "".join(cells[label : label + 1]).strip():
            raise LineError(line, f"{cells[:5]} is not a term and a label. {_SHAPE} Quote a term that has a comma.")
        yield "".join(cells[term : term + 1]), cells[label]
