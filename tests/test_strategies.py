import numpy as np
import pytest

from spanloop.strategies import STRATEGIES
from spanloop.strategies.base import Candidates
from tests.corpus import sentences

POOL = [example.text for example in sentences(60, seed=2)]


@pytest.fixture
def score(tagger, featurizer):
    def run(name, texts, seed=0, **more):
        return STRATEGIES[name](Candidates(texts, tagger, featurizer, **more), np.random.default_rng(seed))

    return run


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("texts", [POOL, ["Oslo"], ["same"] * 3, ["!", "北京"]], ids=["many", "one", "copies", "odd"])
def test_one_finite_repeatable_score_a_candidate(score, name, texts):
    scores = score(name, texts, labelled=["", "Bob flew"])
    assert scores.shape == (len(texts),) and np.isfinite(scores).all()
    assert np.array_equal(scores, score(name, texts, labelled=["", "Bob flew"]))


@pytest.mark.parametrize("name", ["mnlp", "mnlp-density", "coverage"])
def test_doubt_is_worth_more_than_length(score, name):
    known = [example.text for example in sentences(20)]
    scores = score(name, [*known, " ".join(known[:8]), "Vlorp Quux sued Blee Holdings in Zanthor."])
    assert scores.argmax() == len(scores) - 1


def test_a_long_task_is_judged_by_its_value_per_word(score):
    short, long, longer = score("mnlp", ["Vlorp sued Blee."] * 3, task_words=[4, 4000, 40_000])
    assert short < long == pytest.approx(longer, rel=0.01)


def test_coverage_does_not_pay_twice_for_a_word(score):
    scores = score("coverage", ["Vlorp Quux", "Vlorp Quux", "Bob flew to Oslo."])
    assert scores[0] > scores[2] > scores[1] == 0


TOPICS = [f"The {animal} hunts at night." for animal in ("fox", "owl", "wolf", "lynx", "bat", "cat")]
TOPICS += [f"Interest rates rose by {number} percent." for number in range(6)]
TOPICS += [f"Stir the {food} and bake it." for food in ("dough", "sauce", "batter", "rice", "mixture", "beans")]


def test_variety_takes_one_of_each_topic(score):
    assert sorted(np.argsort(-score("variety", TOPICS))[:3] // 6) == [0, 1, 2]


def test_egal_goes_where_nothing_is_labelled(score):
    assert score("egal", TOPICS, labelled=[TOPICS[0], TOPICS[12]]).argmax() // 6 == 1
