"""Working through many texts with bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence

# Still enough to batch by length.
CHUNK_CHARACTERS = 200_000

# Called with an activity, the steps done, and the steps in all if that is known.
Progress = Callable[[str, int, int | None], None]


def chunks[Item](
    items: Iterable[Item], size: Callable[[Item], int], limit: int = CHUNK_CHARACTERS
) -> Iterator[list[Item]]:
    """Consecutive items, each chunk ending once its sizes reach the limit."""
    chunk, total = [], 0
    for item in items:
        chunk.append(item)
        total += size(item)
        if total >= limit:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def prepare_all(prepare: Callable[[list[str]], Iterator[None]], texts: Sequence[str], show: Progress) -> None:
    done = 0
    for chunk in chunks(texts, len):
        show("Encoding", done, len(texts))
        for _ in prepare(chunk):
            pass
        done += len(chunk)
    show("Encoding", done, len(texts))
