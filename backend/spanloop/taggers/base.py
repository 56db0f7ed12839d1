"""What the loop needs of a tagger."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from spanloop.taggers.features import chunks
from spanloop.text.spans import Example, Span, check_list, check_text


@dataclass(frozen=True)
class Reading:
    """A tagger's answer for one text, and how sure it is."""

    spans: list[Span]
    log_probability: float  # of the whole answer
    doubt: NDArray[np.float32]  # for each word, the chance that its tag is wrong


class Tagger(Protocol):
    name: str
    encoder: str

    @property
    def trained(self) -> bool: ...

    def fit(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        """Learn these examples and no others. With none, the tagger is untrained again."""

    def read(self, texts: Sequence[str]) -> list[Reading]:
        """One reading a text, in order. The tagger must be trained."""

    def save(self, folder: Path) -> None: ...

    def restore(self, folder: Path) -> None: ...

    def tag(self, texts: Iterable[str]) -> list[list[Span]]:
        """The spans of each text, in order; none before the tagger is trained."""
        texts = map(check_text, check_list(texts, "texts"))
        if not self.trained:
            return [[] for _ in texts]
        return [reading.spans for chunk in chunks(texts, len) for reading in self.read(chunk)]
