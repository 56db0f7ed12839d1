"""Errors that are meant for the user to read."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class SpanloopError(Exception):
    """Says what was wrong, the rule, and what to do next. Shown without a traceback."""

    @property
    def passing(self) -> bool:
        """Whether the same call may succeed later."""
        return isinstance(self, Unavailable)


class Unavailable(SpanloopError):
    """Something that we depend on is down or full."""


def describe(error: ValidationError) -> str:
    """Name each bad field and its rule, but not its value, which may be a secret."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()[:5]
    )
