"""Filling a batch from the experts' rankings."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from spanloop.text.arrays import Doubles
from spanloop.text.words import split_words

# Texts that share this much of their vocabulary (Jaccard) teach the same thing.
NEAR_COPY = 0.7
_REMEMBERED = 100
_NUMBER = re.compile(r"\d+")


def deal(shares: Mapping[str, float], size: int, rng: np.random.Generator) -> list[str]:
    """Who fills each place. Systematic sampling rounds each share up or down, and is exact on average."""
    names = list(shares)
    points = (np.arange(size) + rng.random()) / size
    chosen = np.cumsum(list(shares.values()))[:-1].searchsorted(points, "right")
    return [names[index] for index in rng.permutation(chosen)]


class NearCopies:
    """The texts chosen lately, compared without regard to case, punctuation or the value of numbers."""

    def __init__(self, chosen: Iterable[str] = (), batch: int = 0) -> None:
        self._chosen = deque(map(_vocabulary, chosen), maxlen=_REMEMBERED + batch)

    def admit(self, text: str) -> bool:
        """Remember the text, unless it is a near-copy."""
        new = _vocabulary(text)
        for old in self._chosen:
            shared = len(new & old)
            if shared >= NEAR_COPY * (len(new) + len(old) - shared):
                return False
        self._chosen.append(new)
        return True


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(word for word in split_words(_NUMBER.sub("0", text.casefold())) if word[0].isalnum())


def take_turns(
    scores: Mapping[str, Doubles], turns: Iterable[str], admit: Callable[[int], bool], taken: Iterable[int] = ()
) -> Iterator[tuple[int, str]]:
    """Each expert in turn takes its best candidate that is still free and admitted.

    Refused candidates are offered again only when no other is left, since an empty queue would stop the work.
    """
    rankings = {name: iter(np.argsort(-values, kind="stable").tolist()) for name, values in scores.items()}
    seen = set(taken)
    refused: deque[int] = deque()
    for name in turns:
        for index in rankings[name]:
            if index not in seen:
                seen.add(index)
                if admit(index):
                    yield index, name
                    break
                refused.append(index)
        else:
            if not refused:
                return
            yield refused.popleft(), name
