"""Active learning for text spans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spanloop.errors import SpanloopError
from spanloop.text.spans import Span

if TYPE_CHECKING:
    from spanloop.learning.learner import Learner
    from spanloop.settings import Settings
    from spanloop.taggers.catalog import load

__all__ = ["Learner", "Settings", "Span", "SpanloopError", "load"]

_LAZY = {"Learner": "learning.learner", "Settings": "settings", "load": "taggers.catalog"}


def __getattr__(name: str) -> Any:
    # The numerical libraries take a second to import, which --help and status should not pay.
    if name not in _LAZY:
        raise AttributeError(f"module 'spanloop' has no attribute {name!r}")
    return getattr(import_module(f"spanloop.{_LAZY[name]}"), name)
