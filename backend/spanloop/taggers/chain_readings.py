"""The readings of a linear chain."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spanloop.taggers import chain
from spanloop.taggers.readings import Reading
from spanloop.text.arrays import Bounds, Doubles, Floats
from spanloop.text.tags import OUTSIDE, TagScheme
from spanloop.text.words import Offsets, is_spoken


@dataclass(frozen=True)
class ChainTags:
    marginals: Floats
    emissions: Floats
    transitions: Doubles
    scheme: TagScheme

    def entropy(self) -> float:
        return chain.entropy(self.emissions, self.transitions)

    def lead(self) -> float:
        return chain.lead(self.emissions, self.transitions)


def forbid_unfinished(emissions: Floats, bounds: Bounds, scheme: TagScheme) -> None:
    last_words: Bounds = bounds[1:][np.diff(bounds) > 0] - 1
    emissions[last_words[:, None], scheme.unfinished] = -np.inf


def read_chains(
    texts: Sequence[str], words: Sequence[Offsets], emissions: Floats, transitions: Doubles, scheme: TagScheme
) -> list[Reading]:
    """`emissions` has the words of all the texts, end to end."""
    if scheme.every_word:
        emissions[np.concatenate(list(map(is_spoken, texts, words, strict=True))), OUTSIDE] = -np.inf
    bounds = np.cumsum([0, *map(len, words)], dtype=np.int64)
    forbid_unfinished(emissions, bounds, scheme)
    posterior = chain.forward_backward(emissions, transitions, bounds)
    best = chain.viterbi(emissions, transitions, bounds)
    confidence = posterior.marginals[np.arange(len(best.tags)), best.tags]
    log_probabilities = np.minimum(best.scores - posterior.log_partition, 0).tolist()
    doubt, tagged = 1 - confidence, np.append(0, np.cumsum(best.tags != OUTSIDE))[bounds].tolist()
    return [
        Reading(
            scheme.spans(best.tags[first:stop], offsets, confidence[first:stop]) if before < after else [],
            log_probability,
            doubt[first:stop],
            ChainTags(posterior.marginals[first:stop], emissions[first:stop], transitions, scheme),
        )
        for offsets, (first, stop), (before, after), log_probability in zip(
            words, pairwise(bounds.tolist()), pairwise(tagged), log_probabilities, strict=True
        )
    ]
