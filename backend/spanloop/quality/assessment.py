"""All that takes more models than the one that serves: the estimate, the advice and the review."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spanloop.quality import review, stopping
from spanloop.quality.estimate import Estimate, estimate
from spanloop.quality.evidence import REFITTED, Answer, Unlabelled, out_of_fold
from spanloop.quality.findings import Finding
from spanloop.settings import Settings
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.readings import Prelabels, Reading
from spanloop.text.spans import Example, Span


@dataclass(frozen=True)
class Assessment:
    answers: Sequence[Answer]  # oldest first
    sample: Sequence[Unlabelled]
    labels: Sequence[str]
    settings: Settings
    served: Tagger | None = None  # it has learned all the answers
    also: Sequence[Example] = ()  # and these, which are not judged
    on_progress: Callable[[int, int], None] = lambda done, total: None

    def estimate(self) -> Estimate | None:
        readings = self._held_out if self._refits_served else [None] * len(self.answers)
        held_out = [Prelabels(reading.spans, reading.doubt) if reading else None for reading in readings]
        pool = list(zip(self.sample, self._predicted, strict=True))
        return estimate(self.answers, held_out, pool, self.labels, np.random.default_rng(self.settings.seed))

    def advice(self, tasks: int, remaining: int) -> stopping.Advice | None:
        """None with too little data. A task may hold several of the texts."""
        complete = [answer.example for answer in self.answers if answer.complete]
        if not stopping.can_advise(min(tasks, len(complete)), complete):
            return None
        halfway = self._spans(self._read_after(len(self._examples) // 2))
        today = self._predicted if self._refits_served else self._read_after(len(self._examples))
        return stopping.advise(tasks, remaining, halfway, self._spans(today))

    def suspects(self) -> list[Finding]:
        """Their keys are places among the answers."""
        return review.review(self.answers, self._held_out)

    def spot_checks(self) -> list[Finding]:
        """Their keys are places in the sample."""
        return review.spot_checks(zip((text.example for text in self.sample), self._predicted, strict=True))

    @cached_property
    def _examples(self) -> list[Example]:
        return [answer.example for answer in self.answers]

    @cached_property
    def _texts(self) -> list[str]:
        return [text.example.text for text in self.sample]

    @property
    def _refits_served(self) -> bool:
        return self.served is None or catalog.name_of(self.served) in REFITTED

    @cached_property
    def _tagger(self) -> Tagger:
        name = catalog.name_of(self.served) if self.served and self._refits_served else catalog.DEFAULT
        tagger = catalog.make_tagger(self.settings.model_copy(update={"tagger": name}))
        tagger.on_progress = self.on_progress
        tagger.study(self._texts)
        return tagger

    @cached_property
    def _held_out(self) -> list[Reading | None]:
        return out_of_fold(self._examples, self.labels, self._tagger, self.also)

    @cached_property
    def _predicted(self) -> list[Prelabels]:
        return list(self.served.prelabel(self._texts)) if self.served else self._read_after(len(self._examples))

    def _read_after(self, count: int) -> list[Prelabels]:
        """The sample, by a model of the first answers."""
        if self._texts:
            self._tagger.learn([*self._examples[:count], *self.also], self.labels)
        return list(self._tagger.prelabel(self._texts))

    def _spans(self, found: Sequence[Prelabels]) -> list[list[Span]]:
        return [text.example.on_offer(one.spans) for text, one in zip(self.sample, found, strict=True)]
