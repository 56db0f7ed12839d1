"""Term lists: a table of terms and labels, a JSON object, or files of one term a line, named after their label."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

from pydantic import TypeAdapter, ValidationError

from spanloop.errors import SpanloopError, describe
from spanloop.formats.lines import Line, LineError, fold, repeats_header, unfenced
from spanloop.formats.table_headers import Header, even_rows, named_header
from spanloop.formats.table_rows import Row, read_rows
from spanloop.text.words import split_words

TermLists = Mapping[str, Sequence[str]]

MAX_BYTES = 50_000_000
MAX_TERM_WORDS = 100
_NONE: TermLists = {}
_LISTS = TypeAdapter(dict[str, list[str]])
_TERM_NAMES = "term", "terms", "text", "name", "phrase", "word", "entity", "pattern"
_LABEL_NAMES = "label", "labels", "type", "tag", "class", "category", "entity_type"
_SHAPE = "Give each row a term and its label, under the headers term and label."


def read_terms(source: str | TermLists | None) -> TermLists:
    """Each label's terms. A file is read again when it changes."""
    if not isinstance(source, str):
        return _checked(source, "terms") if source else _NONE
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
            if term.strip():
                lists[spellings.setdefault(normalize("NFKC", label).strip().casefold(), label.strip())].append(
                    term.strip()
                )
    if not lists:
        raise SpanloopError(f"{path} holds no terms. Give a CSV of terms and labels, or a folder of LABEL.txt files.")
    return _checked(dict(lists), str(path))


def _checked(lists: TermLists, source: str) -> TermLists:
    for term in (term for terms in lists.values() for term in terms if len(term) > MAX_TERM_WORDS):
        if len(split_words(term)) > MAX_TERM_WORDS:
            raise SpanloopError(f"{source}: the term {term[:40]!r} has over {MAX_TERM_WORDS} words. Remove it.")
    return lists


def _read_file(file: Path) -> list[tuple[str, str]]:
    try:
        content = file.read_text(encoding="utf-8-sig")
        if "\0" in content:
            raise UnicodeError
        if (suffix := file.suffix.lower()) in (".json", ".jsonl"):
            return [(term, label) for label, terms in _LISTS.validate_json(content).items() for term in terms]
        numbered = enumerate(content.split("\n"), 1)
        lines = list(unfenced(Line(number, text.removeprefix("\ufeff")) for number, text in numbered))
        header = named_header(lines[:100], _LABEL_NAMES)
        if header and header.names[1:]:
            return list(_named_columns(lines, header))
        if suffix == ".txt" and not any("\t" in line.text.strip() for line in lines):
            return [(line.text, file.stem) for line in lines]
        return _two_columns(lines)
    except UnicodeError:
        raise SpanloopError(f"{file} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except ValidationError as error:
        shape = json.dumps({"LOC": ["Oslo", "New York"]})
        raise SpanloopError(f"{file}: {describe(error)}. Write it as {shape}.") from None
    except LineError as error:
        raise SpanloopError(f"{file}, line {error.number}: {error}") from None


def _named_columns(lines: Sequence[Line], header: Header) -> Iterator[tuple[str, str]]:
    names = list(map(fold, header.names))
    label, *rivals = (names.index(known) for known in _LABEL_NAMES if known in names)
    terms = [names.index(known) for known in _TERM_NAMES if known in names]
    others = [index for index, name in enumerate(names) if name and index != label]
    if not terms and (rivals or len(others) != 1):
        raise LineError(header.line, f"No column of {header.names[:20]} is called term. {_SHAPE}")
    rows = read_rows(lines[header.line :], header.separator, True, header.padded)
    return _pairs(
        (row for row in rows if not repeats_header(row.cells, names)), [*terms, *others][0], label, len(names)
    )


def _two_columns(lines: Sequence[Line]) -> list[tuple[str, str]]:
    separator, top = even_rows(lines[:100])
    rows = list(read_rows(lines[top[0].line - 1 :], separator, strict=True)) if top else []
    if all(len(row.cells) == 1 for row in rows):
        raise LineError(1, f"There is no column of labels. {_SHAPE} Or list only terms, in a file called LABEL.txt.")
    # Labels repeat, and terms do not.
    first, second = ({cell.strip() for row in rows for cell in row.cells[at : at + 1]} for at in (0, 1))
    labels, columns = (first, (1, 0)) if len(first) < len(second) else (second, (0, 1))
    if (len(rows) > 1 and len(labels) == len(rows)) or not any(map(str.isalpha, "".join(labels))):
        raise LineError(rows[0].line, f"It is not clear which column holds the labels. {_SHAPE}")
    return list(_pairs(rows, *columns, width=2))


def _pairs(rows: Iterable[Row], term: int, label: int, width: int) -> Iterator[tuple[str, str]]:
    for line, cells in rows:
        if any(map(str.strip, cells[width:])) or not "".join(cells[label : label + 1]).strip():
            raise LineError(line, f"{cells[:5]} is not a term and a label. {_SHAPE} Quote a term that has a comma.")
        yield "".join(cells[term : term + 1]), cells[label]
