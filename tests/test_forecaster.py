import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop import Settings
from spanloop.learning.batch import NearCopies, deal, take_turns
from spanloop.learning.forecasters import make_forecaster
from spanloop.learning.forecasters.bandits import EXP3, EXP4
from spanloop.learning.forecasters.base import Ballot
from spanloop.learning.forecasters.ewaf import EWAF, PaperEWAF
from spanloop.learning.picks import AUDIT, Pick, settled_rounds

NAMES = "ewaf", "paper", "exp3", "exp4"


def answered(expert, edits, words, credit=None):
    return Pick(0, 0, expert, words, True, edits, edits, credit or {})


def ballot_of(weights, scores, places=10, seed=0):
    return Ballot(places, weights, scores.get, lambda index: True, np.random.default_rng(seed))


picks = st.builds(
    answered,
    st.sampled_from("abc"),
    st.integers(0, 500),
    st.integers(1, 5000),
    st.dictionaries(st.sampled_from("abz"), st.floats(0, 50)),
)


@given(
    st.sampled_from(NAMES),
    st.sampled_from([None, 1, 250]),
    st.lists(st.lists(picks, min_size=1, max_size=4), max_size=60),
)
def test_weights_sum_to_one_and_starve_nobody(name, budget, rounds):
    weights = make_forecaster(Settings(forecaster=name, budget=budget)).weights("abc", rounds)
    assert sum(weights.values()) == pytest.approx(1) and min(weights.values()) > 0
    assert name != "ewaf" or min(weights.values()) >= 0.05 / 3


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("experts", "count"), [("abc", 5000), ("abc", 4), ("a", 1)])
def test_a_batch_is_full_and_asks_no_text_twice(name, experts, count):
    forecaster = make_forecaster(Settings(forecaster=name))
    scores = dict.fromkeys(experts, np.arange(count, dtype=float))
    choices = list(forecaster.choose(ballot_of(forecaster.weights(experts, []), scores)))
    assert len({choice.candidate for choice in choices}) == len(choices) == min(10, count)
    assert all(choice.candidate >= count - 40 and np.isfinite(list(choice.credit.values())).all() for choice in choices)


@pytest.mark.parametrize("name", NAMES)
def test_the_expert_whose_picks_need_edits_comes_to_lead(name):
    forecaster, rounds = make_forecaster(Settings(forecaster=name)), []
    for number in range(200):
        rng = np.random.default_rng(number)
        edits = rng.integers(0, 10, 100)
        scores = {"bad": -edits + rng.random(100), "good": edits + rng.random(100), "blind": rng.random(100)}
        choices = forecaster.choose(ballot_of(forecaster.weights(list(scores), rounds), scores, seed=number))
        rounds.append([answered(expert, edits[index], 10, credit) for index, expert, credit in choices])
    assert forecaster.weights(list(scores), rounds)["good"] > 0.8


def test_a_worked_example():
    # The round's rate is 0.1: a has three times that (clipped to +1), b a half, and c made no pick.
    first = [answered("a", 6, 20), answered("b", 1, 50), answered("b", 3, 30)]
    no_edits = [answered("a", 0, 10), answered("c", 0, 10)]
    raw = [math.exp(0.7 * 0.9 * reward) for reward in (1, -0.5, 0)]
    expected = [0.95 * weight / sum(raw) + 0.05 / 3 for weight in raw]
    assert list(EWAF().weights("abc", [first, no_edits]).values()) == pytest.approx(expected)


@pytest.mark.parametrize(("budget", "horizon"), [(250, 25), (241, 25), (None, 3), (10, 3)])
def test_algorithm_1_worked_by_hand(budget, horizon):
    # The reward counts relabelled words, and not span edits.
    first = [Pick(0, 0, "a", 20, True, 1, 6), Pick(1, 0, "b", 50, True, 9, 1), Pick(2, 0, "b", 30, True, 9, 3)]
    second = [Pick(3, 1, "a", 10, True, 2, 1)]
    eta = math.sqrt(8 * math.log(3) / horizon)
    raw = [math.exp(eta * total) for total in (6 / 20 + 1 / 10, 4 / 80, 0)]
    weights = make_forecaster(Settings(preset="paper", budget=budget)).weights("abc", [first, second])
    assert list(weights.values()) == pytest.approx([weight / sum(raw) for weight in raw])


def regret(forecaster, experts, horizon, rewards_for):
    """Against the best expert in hindsight. `rewards_for` sees the weights, and gives percentages."""
    rounds, earned, totals = [], 0, Counter()
    for number in range(horizon):
        weights = forecaster.weights(experts, rounds)
        rewards = dict(zip(experts, rewards_for(number, weights), strict=True))
        earned += sum(weights[name] * rewards[name] for name in experts)
        totals.update(rewards)
        rounds.append([answered(name, reward, 100) for name, reward in rewards.items()])
    return (max(totals.values()) - earned) / 100


@given(st.lists(st.tuples(*[st.sampled_from([0, 100]) | st.integers(0, 100)] * 3), min_size=1, max_size=40))
def test_the_regret_bound_on_any_rewards(table):
    found = regret(PaperEWAF(len(table)), "abc", len(table), lambda number, _: table[number])
    assert found <= math.sqrt(len(table) / 2 * math.log(3))


ADVERSARIES = {
    "spiteful": lambda number, weights: [100 * (name == min(weights, key=weights.get)) for name in weights],
    "steady": lambda number, weights: [100 * (name == "a") for name in weights],
    "turncoat": lambda number, weights: [100 * (name == "ab"[number >= 80]) for name in weights],
}


@pytest.mark.parametrize("experts", ["ab", "abcdef"])
def test_the_regret_bound_against_adversaries(experts):
    def worst(forecaster):
        return max(regret(forecaster, experts, 200, adversary) for adversary in ADVERSARIES.values())

    bound = math.sqrt(200 / 2 * math.log(len(experts)))
    assert worst(PaperEWAF(200)) <= bound < worst(PaperEWAF(200 * 25))  # a fifth of the right η breaks it
    # Not knowing T costs a factor of two (Cesa-Bianchi and Lugosi 2006, theorem 2.3).
    assert worst(PaperEWAF()) <= 2 * bound + math.sqrt(math.log(len(experts)) / 8)


def test_exp3_asks_one_expert_and_rewards_only_that_one():
    scores = {"a": np.arange(20.0), "b": -np.arange(20.0)}
    choices = list(EXP3().choose(ballot_of({"a": 0.25, "b": 0.75}, scores, places=3, seed=3)))
    assert choices == [(index, "a", {"a": 4}) for index in (19, 18, 17)]
    gamma = math.sqrt(2 * math.log(2) / ((math.e - 1) * 25))
    lead = math.exp(gamma / 2 * 4 * 0.3)
    weights = EXP3(25).weights("ab", [[answered("a", 1, 10, {"a": 4}), answered("a", 5, 10, {"a": 4})]])
    assert weights["a"] == pytest.approx((1 - gamma) * lead / (lead + 1) + gamma / 2)


def test_exp4_draws_from_the_mixed_advice_and_credits_without_bias():
    scores, weights = {"a": -np.arange(5.0), "b": np.arange(5.0)}, {"a": 0.3, "b": 0.7}
    advice = np.exp(-np.arange(5) / 2) / np.exp(-np.arange(5) / 2).sum()
    chances = 0.3 * advice + 0.7 * advice[::-1]
    draws = [next(EXP4().choose(ballot_of(weights, scores, seed=seed))) for seed in range(4000)]
    assert np.bincount([draw.candidate for draw in draws]) / 4000 == pytest.approx(chances, abs=0.02)
    for index, _, credit in draws[:50]:
        assert credit == pytest.approx({"a": advice[index] / chances[index], "b": advice[4 - index] / chances[index]})


def test_a_round_counts_when_answered_or_overtaken():
    def settled(picks):
        return [sorted(pick.key for pick in batch) for batch in settled_rounds(picks, "ab")]

    late = Pick(2, 0, "b", 10)
    picks = [Pick(1, 0, "a", 10, True, 3), late, Pick(3, 0, AUDIT, 10, True, 9), Pick(4, 0, "a", 7, True, None)]
    picks += [Pick(5, 1, "a", 5, True, 1), Pick(6, 1, "a", 5, True, 0)]
    assert settled(picks) == [[5, 6]]
    picks += [Pick(7, 2, "a", 5, True, 1), Pick(8, 2, "b", 5)]
    assert settled(picks) == [[1], [5, 6]]
    late.closed, late.edits = True, 2
    assert settled(picks[::-1]) == [[1, 2], [5, 6]]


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
