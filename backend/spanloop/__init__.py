"""Active learning for text spans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spanloop.errors import SpanloopError
from spanloop.text.spans import Example, Span

if TYPE_CHECKING:
    from spanloop.learning.learner import Learner
    from spanloop.settings import Settings
    from spanloop.strategies.base import Candidates
    from spanloop.taggers.base import Tagger
    from spanloop.taggers.catalog import load
    from spanloop.taggers.readings import Reading
    from spanloop.text.words import find_words

__all__ = [
    "Candidates",
    "Example",
    "Learner",
    "Reading",
    "Settings",
    "Span",
    "SpanloopError",
    "Tagger",
    "find_words",
    "load",
]

_LAZY = {
    "Candidates": "strategies.base",
    "Learner": "learning.learner",
    "Reading": "taggers.readings",
    "Settings": "settings",
    "Tagger": "taggers.base",
    "find_words": "text.words",
    "load": "taggers.catalog",
}


def __getattr__(name: str) -> Any:
    # The numerical libraries take a second to import, which --help and status should not pay.
    if name not in _LAZY:
        raise AttributeError(f"module 'spanloop' has no attribute {name!r}")
    return getattr(import_module(f"spanloop.{_LAZY[name]}"), name)
