"""Finding a tagger or a strategy: ours by name, and a user's own by import path."""

import pkgutil
from collections.abc import Collection
from typing import Any

from spanloop.errors import SpanloopError


def is_import_path(name: str) -> bool:
    return ":" in name


def find_name(name: str, known: Collection[str], kind: str) -> str:
    """The known name that is meant, in any letter case and with - or _. An import path stays as it is."""
    if is_import_path(name):
        return name
    for candidate in known:
        if candidate.lower().replace("_", "-") == name.lower().replace("_", "-"):
            return candidate
    own = "" if kind == "forecaster" else "; or give your own as module:name"
    raise SpanloopError(f"There is no {kind} {name[:50]!r}. Choose one of: {', '.join(known)}{own}.")


def import_object(path: str, kind: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (AttributeError, ImportError, ValueError) as error:
        raise SpanloopError(
            f"Cannot import the {kind} {path!r} ({error}). "
            "Write it as module:name, and install the module or put its folder on PYTHONPATH."
        ) from error
