"""What the loop needs of a tagger."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from spanloop.settings import Settings
from spanloop.taggers.features import Featurizer, shared_featurizer
from spanloop.taggers.readings import Prelabels, Reading
from spanloop.text.chunks import chunks
from spanloop.text.spans import Example, Span, check_list, check_text


class Tagger(ABC):
    # Whether a fit is quick enough to follow each annotation. If not, the last model serves in the meantime.
    refits_at_once = False
    uses_all_cores = False
    # Whether `fit` heeds an example's `within`. If not, it is given each labelled stretch as a text of its own.
    learns_in_part = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # A long fit calls it with the steps done and the steps in all.
        self.on_progress: Callable[[int, int], None] = lambda done, total: None

    @cached_property
    def featurizer(self) -> Featurizer:
        """The frozen encoder's word vectors. Nothing is loaded until they are asked for."""
        return shared_featurizer(self.settings)

    @property
    @abstractmethod
    def trained(self) -> bool: ...

    @abstractmethod
    def fit(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        """Learn these examples and no others. With none, the tagger is untrained again."""

    @abstractmethod
    def read(self, texts: Sequence[str]) -> list[Reading]:
        """One reading a text, in order. The tagger must be trained."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def restore(self, folder: Path) -> None: ...

    def study(self, texts: Sequence[str]) -> bool:
        """Take note of unlabelled texts, which are prepared, for the next fit. Says if they are worth one."""
        return False

    def learn(self, examples: Iterable[Example], labels: Sequence[str]) -> None:
        """`fit`, for examples that may be labelled in part."""
        self.fit(
            list(examples) if self.learns_in_part else [one for whole in examples for one in whole.stretches()], labels
        )

    def prepare(self, texts: Iterable[str]) -> Iterator[None]:
        """Do the slow part of reading these texts ahead of need, with pauses."""
        return iter(())

    def prelabel(self, texts: Iterable[str]) -> Iterator[Prelabels]:
        texts = map(check_text, check_list(texts, "texts"))
        if not self.trained:
            return (Prelabels.none() for _ in texts)
        return (Prelabels(reading.spans, reading.doubt) for chunk in chunks(texts, len) for reading in self.read(chunk))

    def tag(self, texts: Iterable[str]) -> list[list[Span]]:
        """The spans of each text, in order; none before the tagger is trained."""
        return [prelabels.spans for prelabels in self.prelabel(texts)]
