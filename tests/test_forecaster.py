import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop.learning.batch import NearCopies, deal, take_turns
from spanloop.learning.forecaster import EWAF
from spanloop.learning.picks import AUDIT, Outcome, Pick, settled_rounds

outcomes = st.builds(Outcome, st.integers(0, 500), st.integers(1, 5000))


@given(st.lists(st.dictionaries(st.sampled_from("abc"), outcomes, min_size=1), max_size=60))
def test_weights_sum_to_one_and_starve_nobody(rounds):
    weights = EWAF().weights("abc", rounds)
    assert sum(weights.values()) == pytest.approx(1) and min(weights.values()) >= 0.05 / 3


def test_a_worked_example():
    # The round's rate is 0.1: a has three times that (clipped to +1), b a half, and c made no pick.
    first = {"a": Outcome(6, 20), "b": Outcome(4, 80)}
    no_edits = {"a": Outcome(0, 10), "c": Outcome(0, 10)}
    raw = [math.exp(0.7 * 0.9 * reward) for reward in (1, -0.5, 0)]
    expected = [0.95 * weight / sum(raw) + 0.05 / 3 for weight in raw]
    assert list(EWAF().weights("abc", [first, no_edits]).values()) == pytest.approx(expected)


def test_a_round_counts_when_answered_or_overtaken():
    late = Pick(2, 0, "b", 10)
    picks = [Pick(1, 0, "a", 10, True, 3), late, Pick(3, 0, AUDIT, 10, True, 9), Pick(4, 0, "a", 7, True, None)]
    picks += [Pick(5, 1, "a", 5, True, 1), Pick(6, 1, "a", 5, True, 0)]
    assert settled_rounds(picks, "ab") == [{"a": (1, 10)}]
    picks += [Pick(7, 2, "a", 5, True, 1), Pick(8, 2, "b", 5)]
    assert settled_rounds(picks, "ab") == [{"a": (3, 10)}, {"a": (1, 10)}]
    late.closed, late.edits = True, 2
    assert settled_rounds(picks[::-1], "ab") == [{"a": (3, 10), "b": (2, 10)}, {"a": (1, 10)}]


def test_shares_are_rounded_either_way_and_exact_on_average():
    shares, rng = {"a": 0.1, "b": 0.65, "c": 0.24, "d": 0.01}, np.random.default_rng(0)
    batches = [Counter(deal(shares, 10, rng)) for _ in range(2000)]
    assert all(batch.total() == 10 and batch["a"] == 1 and batch["b"] in (6, 7) for batch in batches)
    assert {name: sum(batch[name] for batch in batches) / 20_000 for name in shares} == pytest.approx(shares, abs=0.003)


def test_a_text_that_two_experts_want_is_asked_once_and_refused_ones_come_last():
    scores = {"a": np.array([3.0, 2, 1, 0]), "b": np.array([3.0, 0, 1, 2])}
    assert list(take_turns(scores, "ababab", lambda index: index != 1)) == [(0, "a"), (3, "b"), (2, "a"), (1, "b")]


@pytest.mark.parametrize(
    ("text", "admitted"),
    [
        ("ACME opened its new office in Oslo on day 12!", False),
        ("RT: Acme opened its new office in Oslo on day 17", False),
        ("Acme closed an office in Lima", True),
    ],
)
def test_near_copies(text, admitted):
    assert NearCopies(["Acme opened its new office in Oslo on day 17"]).admit(text) == admitted
