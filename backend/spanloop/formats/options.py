"""What a user can say about a file, where it cannot be told from the file."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class FileFormat(StrEnum):
    JSON = "json"
    JSONL = "jsonl"  # read as JSON is
    CSV = "csv"
    CONLL = "conll"
    CONLLU = "conllu"
    LINES = "lines"
    TEXT = "text"


@dataclass(frozen=True)
class ReadOptions:
    format: FileFormat | None = None
    text_column: str | None = None  # a name, or a number from 1
    tag_column: str | None = None
    config: Path | None = None  # of the project that an export is from
    texts: Path | None = None  # the files that its tasks give by address
    encoding: str = "utf-8-sig"
    replace_bad_bytes: bool = False
