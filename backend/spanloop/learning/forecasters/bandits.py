"""EXP3 and EXP4 (Auer, Cesa-Bianchi, Freund and Schapire 2002), on the paper's reward."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from spanloop.learning.batch import deal, take_turns
from spanloop.learning.forecasters.base import Ballot, Choice, Forecaster, exponential_weights
from spanloop.learning.picks import Round, relabelled_share

# An expert's advice falls by a factor of e over this many places of its ranking.
_ADVICE_RANKS = 2


@dataclass(frozen=True)
class EXP3(Forecaster):
    """One expert, drawn by weight, fills the whole batch. A trial is a round."""

    horizon: int | None = None  # in trials

    def weights(self, experts: Sequence[str], rounds: Sequence[Round]) -> dict[str, float]:
        return _weights(experts, rounds, self.horizon)

    def choose(self, ballot: Ballot) -> Iterator[Choice]:
        [name] = deal(ballot.weights, 1, ballot.rng)
        for index, _ in take_turns({name: ballot.scores(name)}, [name] * ballot.places, ballot.admit):
            yield Choice(index, name, {name: 1 / ballot.weights[name]})


@dataclass(frozen=True)
class EXP4(Forecaster):
    """A text is drawn from the experts' weighted advice, and rewards all that advised it. A trial is a text."""

    horizon: int | None = None  # in trials

    def weights(self, experts: Sequence[str], rounds: Sequence[Round]) -> dict[str, float]:
        return _weights(experts, [[pick] for batch in rounds for pick in batch], self.horizon)

    def choose(self, ballot: Ballot) -> Iterator[Choice]:
        names, shares = list(ballot.weights), np.array(list(ballot.weights.values()))
        ranks = np.array([np.argsort(-ballot.scores(name), kind="stable").argsort() for name in names])
        log_advice = ranks / -_ADVICE_RANKS
        # With Gumbel noise, an expert's best free candidate is a draw from its advice.
        noisy = dict(zip(names, log_advice + ballot.rng.gumbel(size=ranks.shape), strict=True))
        turns = [names[index] for index in ballot.rng.choice(len(names), ballot.places, p=shares)]
        for index, name in take_turns(noisy, turns, ballot.admit):
            log_chances = log_advice[:, index] - logsumexp(log_advice, axis=1)
            credit = np.exp(log_chances - logsumexp(log_chances, b=shares))
            yield Choice(index, name, dict(zip(names, credit.tolist(), strict=True)))
            log_advice[:, index] = -np.inf


def _weights(experts: Sequence[str], trials: Sequence[Round], horizon: int | None) -> dict[str, float]:
    count, totals = len(experts), dict.fromkeys(experts, 0.0)
    for trial in trials:
        # Picks from before this forecaster was chosen have no credit.
        reward, credit = relabelled_share(trial), trial[0].credit
        totals = {name: total + reward * credit.get(name, 0) for name, total in totals.items()}
    gamma = min(1.0, math.sqrt(count * math.log(count) / ((math.e - 1) * max(horizon or 0, len(trials) + 1))))
    return exponential_weights(totals, gamma / count, even_share=gamma)
