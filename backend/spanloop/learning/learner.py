"""The loop itself: pick a batch, pre-label it, learn from the answers, reward the experts."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from spanloop.errors import SpanloopError
from spanloop.formats.term_lists import read_terms
from spanloop.learning.batch import NearCopies, deal
from spanloop.learning.forecasters import make_forecaster
from spanloop.learning.forecasters.base import Ballot, Forecaster
from spanloop.learning.forecasters.ewaf import EWAF
from spanloop.learning.picks import AUDIT, FIRST_BATCH, Pick, settled_rounds
from spanloop.learning.pool import Entry, ListPool, Pool
from spanloop.learning.timing import Timing, fit_cost
from spanloop.learning.working_set import WorkingSet
from spanloop.names import is_import_path
from spanloop.settings import Settings
from spanloop.strategies import STRATEGIES, find_experts, score, uses_vectors
from spanloop.strategies.base import Candidates, Lesson, Strategy
from spanloop.strategies.cost import Cost
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.readings import Prelabels, most_doubted
from spanloop.text.metrics import count_edits, relabelled_words
from spanloop.text.spans import Example, Span, SpanLike, Stretch, check_list, check_spans, check_stretches
from spanloop.text.words import find_words, split_words

# A round in a hurry still weighs this many candidates for each place in the batch.
_MIN_CHOICE = 5
_AUDIT_TRIES = 20
# The paper starts from this many random texts.
PAPER_START = 5


def check_methods(settings: Settings) -> None:
    """Fail now if the tagger, a strategy or the terms cannot be found. Our own taggers are not imported for it."""
    find_experts(settings)
    read_terms(settings.terms)
    if is_import_path(catalog.find_tagger(settings.tagger)):
        catalog.tagger_class(settings.tagger)


class Learner:
    """Active learning over a list of texts, each known by its index, or over a `Pool`.

    `examples`, `picks`, `shown` and `timings` are the whole record of a project, and can be stored and assigned back.
    The tagger, the experts and the forecaster are those of the settings, unless they are given.
    With `fragment_words`, the experts ask for a `fragment` of that many words of each text.
    """

    def __init__(
        self,
        texts: Sequence[str] | Pool,
        labels: Sequence[str],
        *,
        settings: Settings | None = None,
        tagger: Tagger | None = None,
        experts: Mapping[str, Strategy] | None = None,
        forecaster: Forecaster | None = None,
        rng: np.random.Generator | None = None,
        fragment_words: int | None = None,
    ) -> None:
        if isinstance(tagger, str) or isinstance(forecaster, str) or not isinstance(experts or {}, Mapping):
            raise SpanloopError(
                'Methods are named in the settings, as in settings=Settings(tagger="bert", strategy="a+b").'
            )
        self.settings = settings or Settings.read()
        self.labels = list(dict.fromkeys(check_list(labels, "labels")))
        self.rng = rng or np.random.default_rng(self.settings.seed)
        self.pool = texts if isinstance(texts, Pool) else ListPool(texts, self.rng)
        self.tagger = tagger or catalog.make_tagger(self.settings)
        self.experts: Mapping[str, Strategy] = experts or find_experts(self.settings)
        self.forecaster = forecaster or make_forecaster(self.settings)
        if fragment_words is not None and fragment_words < 1:
            raise SpanloopError(f"A fragment cannot have {fragment_words} words. Give 1 or more.")
        self.fragment_words = fragment_words
        self.examples: dict[int, Example] = {}
        self.picks: dict[int, Pick] = {}
        self.shown: dict[int, Prelabels] = {}
        self.working_set = WorkingSet(self.pool, self.prepare, self.settings.working_set_words, self._is_free)
        self.timings: dict[int, Timing] = {}
        # Whether a fit is due. A head start is worth one before any answer.
        self.stale = self.settings.has_head_start and not self.tagger.trained

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's share of the next batch."""
        return self.forecaster.weights(list(self.experts), settled_rounds(self.picks.values(), self.experts))

    def next_batch(self, size: int | None = None) -> list[Pick]:
        """The next texts to label; none once the pool is used up."""
        for _ in self.working_set.grow():
            pass
        self.stale |= self.study() and bool(self.examples)
        return self.pick(size)

    def prelabel(self, key: int) -> list[Span]:
        """The spans to show for a text. Its expert is rewarded by how many edits they need.

        A slow tagger is not refitted between the picks of a batch.
        """
        tagger = self.tagger if key in self.picks and not self.tagger.refits_at_once else self._current_tagger()
        [self.shown[key]] = tagger.prelabel([self._text(key)])
        return list(self.shown[key].spans)

    def fragment(self, key: int) -> Stretch:
        """The part of a text to ask for. It is all of it, unless an expert chose the text for a fragment."""
        text, pick = self._text(key), self.picks.get(key)
        if not (self.fragment_words and pick and pick.picked_by in self.experts):
            return 0, len(text)
        if key not in self.shown:
            self.prelabel(key)
        words = find_words(text)[most_doubted(self.shown[key].doubt, self.fragment_words)]
        return (int(words[0, 0]), int(words[-1, 1])) if len(words) else (0, len(text))

    def teach(
        self,
        key: int,
        spans: Iterable[SpanLike],
        *,
        within: Iterable[Stretch] | None = None,
        seconds: float | None = None,
    ) -> None:
        """Record all the spans of a text, or all `within` those stretches, in place of any earlier answer.

        From the `seconds` that answers took, it learns what a task costs.
        """
        text = self._text(key)
        answer = check_spans(text, spans)
        if unknown := {span.label for span in answer} - set(self.labels):
            raise SpanloopError(f"The label {min(unknown)!r} is not one of {self.labels}. Add it to `labels` first.")
        stretches = None if within is None else check_stretches(text, within, answer)
        if key in self.picks and key not in self.shown:
            self.prelabel(key)
        example = self.examples[key] = Example(text, answer, frozenset(self.labels), stretches)
        self.stale = True
        shown = example.among(self.shown.get(key, Prelabels.none()).spans)
        edits = count_edits(shown, answer)
        if pick := self.picks.get(key):
            pick.closed, pick.edits, pick.relabelled = True, edits, sum(relabelled_words(text, shown, answer))
        if seconds is not None:
            self.timings[key] = Timing(sum(len(split_words(one.text)) for one in example.stretches()), edits, seconds)

    def skip(self, key: int) -> None:
        """Give a text no answer, or take its answer back."""
        self._text(key)
        self.timings.pop(key, None)
        self.stale |= self.examples.pop(key, None) is not None
        if pick := self.picks.get(key):
            pick.closed, pick.edits, pick.relabelled = True, None, None

    def tag(self, texts: Iterable[str]) -> list[list[Span]]:
        return self._current_tagger().tag(texts)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model, for `spanloop.load`."""
        catalog.save(self._current_tagger(), Path(folder))

    def refit(self) -> None:
        self.study()
        self.tagger.learn(self.examples.values(), self.labels)
        self.stale = False

    def study(self) -> bool:
        """Show the tagger the candidates, for its next fit. Says if they are worth one."""
        return self.tagger.study(self.working_set.excerpts)

    def prepare(self, texts: Sequence[str]) -> Iterator[None]:
        """The slow part of scoring these texts, with pauses."""
        if uses_vectors(self._pickers().values()):
            yield from self.tagger.featurizer.prepare(texts)
            self.tagger.featurizer.features(texts)  # into memory now, and not while a round is waited for
        yield from self.tagger.prepare(texts)

    def get_ready(self) -> Iterator[None]:
        """The least work that `pick` needs, with pauses."""
        return self.working_set.grow(at_least=_MIN_CHOICE * self.settings.batch)

    def pick(self, size: int | None = None) -> list[Pick]:
        """One round, from the candidates that are ready by now."""
        trained, paper = self._current_tagger().trained, self.settings.preset == "paper"
        for _ in self.get_ready():
            pass
        if size is None:
            size = PAPER_START if paper and not trained else self.settings.batch
        number = 1 + max((pick.round for pick in self.picks.values()), default=-1)
        waiting = self.pool.texts([key for key, pick in self.picks.items() if not pick.closed])
        admit = (lambda text: True) if paper else NearCopies(waiting.values(), size).admit

        # Audits are drawn first, so that the experts' picks cannot bias them.
        share = self.settings.audit_share
        audits = deal({AUDIT: share, "": 1 - share}, size, self.rng).count(AUDIT)
        drawn = (entry for entry in islice(self.draw(), _AUDIT_TRIES * size) if admit(entry.text))
        batch = [Pick(entry.key, number, AUDIT, len(split_words(entry.text))) for entry in islice(drawn, audits)]
        self.picks |= {pick.key: pick for pick in batch}
        batch += self._ask_experts(size - len(batch), number, admit)
        self.picks |= {pick.key: pick for pick in batch}
        self.working_set.rotate()
        return [batch[index] for index in self.rng.permutation(len(batch))]

    def _ask_experts(self, places: int, number: int, admit: Callable[[str], bool]) -> list[Pick]:
        members = [member for key, member in self.working_set.members.items() if self._is_free(key)]
        if not (members and places):
            return []
        pickers = self._pickers()
        candidates = Candidates(
            [member.excerpt for member in members],
            self.tagger,
            [Lesson(example, self.shown.get(key)) for key, example in self.examples.items()],
            [member.words for member in members],
            cost=fit_cost(self.timings.values()) or Cost(),
        )
        fragment_words = self.fragment_words if self.tagger.trained else None
        if fragment_words:
            candidates.focus(fragment_words)
        forecaster, weights = (self.forecaster, self.weights) if self.tagger.trained else (EWAF(), {FIRST_BATCH: 1.0})
        ballot = Ballot(
            places,
            weights,
            lambda name: score(name, pickers[name], candidates, self.rng),
            lambda index: admit(members[index].entry.text),
            self.rng,
        )
        batch = []
        for index, name, credit in forecaster.choose(ballot):
            candidates.taken.append(index)
            words = min(members[index].words, fragment_words or members[index].words)
            batch.append(Pick(members[index].entry.key, number, name, words, credit=credit))
        return batch

    def _pickers(self) -> Mapping[str, Strategy]:
        if self.tagger.trained:
            return self.experts
        return {FIRST_BATCH: STRATEGIES["random" if self.settings.preset == "paper" else "variety"]}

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
        if self.stale:
            self.refit()
        return self.tagger

    def _is_free(self, key: int) -> bool:
        return key not in self.examples and key not in self.picks

    def _text(self, key: int) -> str:
        if (text := self.pool.texts([key]).get(key)) is None:
            raise SpanloopError(f"The pool has no text {key}. A key is an index into the texts, from 0.")
        return text
