"""The loop itself: pick a batch, pre-label it, learn from the answers, reward the experts."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from spanloop.errors import SpanloopError
from spanloop.learning.batch import NearCopies, deal, take_turns
from spanloop.learning.forecaster import EWAF, Forecaster
from spanloop.learning.picks import AUDIT, FIRST_BATCH, Pick, settled_rounds
from spanloop.learning.pool import Entry, ListPool, Pool
from spanloop.learning.working_set import WorkingSet
from spanloop.settings import Settings
from spanloop.strategies import EXPERTS, STRATEGIES
from spanloop.strategies.base import Candidates, Strategy
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.features import shared_featurizer
from spanloop.text.metrics import count_edits
from spanloop.text.spans import Example, Span, SpanLike, check_list, check_spans
from spanloop.text.words import split_words

# A round in a hurry still weighs this many candidates for each place in the batch.
_MIN_CHOICE = 5
_AUDIT_TRIES = 20


class Learner:
    """Active learning over a list of texts, each known by its index, or over a `Pool`.

    `examples` and `picks` are the whole record of a project: a caller that stores them can assign them back.
    """

    def __init__(
        self,
        texts: Sequence[str] | Pool,
        labels: Sequence[str],
        *,
        settings: Settings | None = None,
        tagger: Tagger | None = None,
        experts: Mapping[str, Strategy] = EXPERTS,
        forecaster: Forecaster | None = None,
        rng: np.random.Generator | None = None,
    ) -> None:
        self.settings = settings or Settings.read()
        self.labels = list(dict.fromkeys(check_list(labels, "labels")))
        self.rng = rng or np.random.default_rng(self.settings.seed)
        self.pool = texts if isinstance(texts, Pool) else ListPool(texts, self.rng)
        self.featurizer = shared_featurizer(self.settings)
        self.tagger = tagger or catalog.make_tagger("auto", self.featurizer)
        self.experts, self.forecaster = experts, forecaster or EWAF()
        self.examples: dict[int, Example] = {}
        self.picks: dict[int, Pick] = {}
        self.working_set = WorkingSet(self.pool, self.featurizer, self.settings.working_set_words, self._is_free)
        self._shown: dict[int, list[Span]] = {}
        self._stale = False

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's share of the next batch."""
        return self.forecaster.weights(list(self.experts), settled_rounds(self.picks.values(), self.experts))

    def next_batch(self) -> list[Pick]:
        """The next texts to label; none once the pool is used up."""
        for _ in self.working_set.grow():
            pass
        return self.pick()

    def prelabel(self, key: int) -> list[Span]:
        """The spans to show for a text. Its expert is rewarded by how many edits they need."""
        self._shown[key] = self.tag([self._text(key)])[0]
        return list(self._shown[key])

    def teach(self, key: int, spans: Iterable[SpanLike]) -> None:
        """Record all the spans of a text, in place of any earlier answer."""
        text = self._text(key)
        answer = check_spans(text, spans)
        if unknown := {span.label for span in answer} - set(self.labels):
            raise SpanloopError(f"The label {min(unknown)!r} is not one of {self.labels}. Add it to `labels` first.")
        if key in self.picks and key not in self._shown:
            self.prelabel(key)
        self.examples[key] = Example(text, answer, frozenset(self.labels))
        self._close(key, count_edits(self._shown[key], answer) if key in self._shown else None)

    def skip(self, key: int) -> None:
        """Give a text no answer, or take its answer back."""
        self._text(key)
        self.examples.pop(key, None)
        self._close(key, None)

    def tag(self, texts: Iterable[str]) -> list[list[Span]]:
        return self._current_tagger().tag(texts)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model, for `spanloop.load`."""
        catalog.save(self._current_tagger(), Path(folder))

    def refit(self) -> None:
        self.tagger.fit(list(self.examples.values()), self.labels)
        self._stale = False

    def get_ready(self) -> Iterator[None]:
        """The least encoding that `pick` needs, with pauses."""
        return self.working_set.grow(at_least=_MIN_CHOICE * self.settings.batch)

    def pick(self) -> list[Pick]:
        """One round, from the candidates that are encoded by now."""
        for _ in self.get_ready():
            pass
        tagger = self._current_tagger()
        experts, weights = (
            (self.experts, self.weights) if tagger.trained else ({FIRST_BATCH: STRATEGIES["variety"]}, {FIRST_BATCH: 1})
        )
        audit_share = self.settings.audit_share
        shares = {AUDIT: audit_share} | {name: weight * (1 - audit_share) for name, weight in weights.items()}
        turns = deal(shares, self.settings.batch, self.rng)
        waiting = self.pool.texts([key for key, pick in self.picks.items() if not pick.closed])
        copies = NearCopies(waiting.values(), self.settings.batch)
        number = 1 + max((pick.round for pick in self.picks.values()), default=-1)

        # Audits are drawn first, so that the experts' picks cannot bias them.
        audits = (entry for entry in islice(self.draw(), _AUDIT_TRIES * len(turns)) if copies.admit(entry.text))
        batch = [
            Pick(entry.key, number, AUDIT, len(split_words(entry.text))) for entry in islice(audits, turns.count(AUDIT))
        ]
        self.picks |= {pick.key: pick for pick in batch}
        if members := [member for key, member in self.working_set.members.items() if self._is_free(key)]:
            candidates = Candidates(
                [member.excerpt for member in members],
                tagger,
                self.featurizer,
                [example.text for example in self.examples.values()],
                [member.words for member in members],
            )
            # An audit place that found no text goes to the experts.
            turns = [name for name in turns if name != AUDIT] + deal(weights, turns.count(AUDIT) - len(batch), self.rng)
            scores = {name: experts[name](candidates, self.rng) for name in experts if name in turns}
            for index, name in take_turns(scores, turns, lambda index: copies.admit(members[index].entry.text)):
                batch.append(Pick(members[index].entry.key, number, name, members[index].words))
        self.picks |= {pick.key: pick for pick in batch}
        self.working_set.rotate()
        return [batch[index] for index in self.rng.permutation(len(batch))]

    def draw(self, excluded: Collection[int] = ()) -> Iterator[Entry]:
        """Texts with words in them that nobody has picked or labelled, uniformly from the whole pool."""
        drawn = set(excluded)
        while True:
            for entry in self.pool.around(self.rng.random()):
                if entry.key not in drawn and self._is_free(entry.key) and entry.text.strip():
                    drawn.add(entry.key)
                    yield entry
                    break
            else:
                return

    def _current_tagger(self) -> Tagger:
        if self._stale:
            self.refit()
        return self.tagger

    def _close(self, key: int, edits: int | None) -> None:
        self._stale = True
        if pick := self.picks.get(key):
            pick.closed, pick.edits = True, edits

    def _is_free(self, key: int) -> bool:
        return key not in self.examples and key not in self.picks

    def _text(self, key: int) -> str:
        if (text := self.pool.texts([key]).get(key)) is None:
            raise SpanloopError(f"The pool has no text {key}. A key is an index into the texts, from 0.")
        return text
