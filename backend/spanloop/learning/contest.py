"""Whether a fine-tuned model beats the default tagger, on annotations that neither has learned."""

from collections.abc import Callable, Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from spanloop.settings import Settings
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.spelling import spell
from spanloop.text.spans import Example, Span

CHALLENGER = "bert"
MIN_TEXTS = 50
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 1000
# It must lead in this share of the resamplings of the held-out texts.
_CERTAINTY, _RESAMPLINGS = 0.9, 1000


class Verdict(NamedTuple):
    held_out: int
    default_f1: float
    tuned_f1: float
    won: bool

    def __str__(self) -> str:
        return (
            f"{'won' if self.won else 'did not clearly win'} on {self.held_out:,} held-out texts, "
            f"with a span F1 of {self.tuned_f1:.1%} against {self.default_f1:.1%}"
        )


def count_words(examples: Sequence[Example]) -> int:
    return sum(map(_words, examples))


def _words(example: Example) -> int:
    return len(spell(example.text).words)


def can_pay(examples: Sequence[Example], settings: Settings) -> bool:
    """Whether `auto` should try fine-tuning on these."""
    if settings.tagger.lower() != "auto" or settings.fine_tune is False:
        return False
    texts = {example.text for example in examples}
    enough = len(texts) >= MIN_TEXTS and any(
        words >= settings.fine_tune_words for words in accumulate(map(_words, examples))
    )
    return enough and (settings.fine_tune or _has_gpu())


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def contest(
    examples: Sequence[Example],
    labels: Sequence[str],
    settings: Settings,
    unlabelled: Sequence[str],
    picked: Collection[str] = (),
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[Verdict, Tagger | None]:
    """With the fine-tuned model if it won, trained again on all the examples.

    Texts that experts `picked` are held out last: they were chosen for being hard for the default tagger.
    """
    rng, texts = np.random.default_rng(settings.seed), sorted({example.text for example in examples})
    ordered = sorted((texts[index] for index in rng.permutation(len(texts))), key=set(picked).__contains__)
    held_out = set(ordered[: min(_MOST_HELD_OUT, round(_HELD_OUT_SHARE * len(texts)))])
    exam = list({example.text: example for example in examples if example.text in held_out}.values())
    counts = []
    for name in catalog.DEFAULT, CHALLENGER:
        tagger = catalog.make_tagger(settings.model_copy(update={"tagger": name}))
        tagger.on_progress = on_progress
        tagger.study(unlabelled)
        tagger.learn((example for example in examples if example.text not in held_out), labels)
        tagged = tagger.tag(example.text for example in exam)
        counts.append([_count(example, spans, labels) for example, spans in zip(exam, tagged, strict=True)])
    # [resampling, text] against [tagger, text, right or all]. The first row is the exam as it is.
    draws = np.vstack([np.ones(len(exam)), rng.multinomial(len(exam), [1 / len(exam)] * len(exam), _RESAMPLINGS)])
    totals = draws @ np.array(counts)
    default, tuned = 2 * totals[..., 0] / totals[..., 1].clip(1)
    verdict = Verdict(len(exam), float(default[0]), float(tuned[0]), bool((tuned > default).mean() >= _CERTAINTY))
    if not verdict.won:
        return verdict, None
    tagger.learn(examples, labels)
    return verdict, tagger


def _count(example: Example, found: Sequence[Span], labels: Sequence[str]) -> tuple[int, int]:
    true, guessed = (
        {span for span in example.on_offer(spans) if span.label in labels}
        for spans in (example.spans, example.among(found))
    )
    return len(true & guessed), len(true) + len(guessed)
