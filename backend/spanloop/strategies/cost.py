"""What a task costs its annotator."""

from typing import NamedTuple


class Cost(NamedTuple):
    """In any one unit. Until a project's own times are known, that is the reading of a word."""

    task: float = 3
    word: float = 1
    edit: float = 0
