import tracemalloc

import numpy as np
import pytest

from spanloop import Example, Settings, Span, SpanloopError
from spanloop.cli.options import STRATEGY_HELP
from spanloop.strategies import MIXTURES, STRATEGIES, expert_names
from spanloop.strategies.base import Candidates, Lesson
from spanloop.strategies.similarity import Jaccard
from spanloop.taggers.readings import Prelabels
from spanloop.taggers.spelling import word_hashes
from tests.corpus import sentences

POOL = [example.text for example in sentences(60, seed=2)]


@pytest.fixture
def score(tagger):
    def run(name, texts, seed=0, labelled=(), lessons=(), **more):
        lessons = [*(Lesson(Example(text, ())) for text in labelled), *lessons]
        return STRATEGIES[name](Candidates(texts, tagger, lessons, **more), np.random.default_rng(seed))

    return run


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("texts", [POOL, ["Oslo"], ["same"] * 3, ["!", "北京"]], ids=["many", "one", "copies", "odd"])
def test_one_finite_repeatable_score_a_candidate(score, name, texts):
    scores = score(name, texts, labelled=["", "Bob flew"])
    assert scores.shape == (len(texts),) and np.isfinite(scores).all()
    assert np.array_equal(scores, score(name, texts, labelled=["", "Bob flew"]))


@pytest.mark.parametrize("name", ["mnlp", "coverage", "lookalikes", "learned"])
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


@pytest.mark.parametrize("name", ["coverage", "lookalikes"])
def test_an_expert_allows_for_what_another_took(tagger, name):
    known = [example.text for example in sentences(40)]
    candidates = Candidates(["Vlorp Quux sued Blee.", "Vlorp Quux sued Blee!", *known], tagger)
    before = STRATEGIES[name](candidates, None)
    candidates.taken.append(0)
    assert before.argmax() < 2 and STRATEGIES[name](candidates, None)[:2].max() < before.max() / 100


TOPICS = [f"The {animal} hunts at night." for animal in ("fox", "owl", "wolf", "lynx", "bat", "cat")]
TOPICS += [f"Interest rates rose by {number} percent." for number in range(6)]
TOPICS += [f"Stir the {food} and bake it." for food in ("dough", "sauce", "batter", "rice", "mixture", "beans")]


def test_variety_takes_one_of_each_topic(score):
    assert sorted(np.argsort(-score("variety", TOPICS))[:3] // 6) == [0, 1, 2]


@pytest.mark.parametrize("name", ["egal-bert", "egal-jaccard"])
def test_egal_goes_where_nothing_is_labelled(score, name):
    assert score(name, TOPICS, labelled=[TOPICS[0], TOPICS[12]]).argmax() // 6 == 1


@pytest.mark.parametrize("name", ["egal-bert", "egal-jaccard"])
def test_published_egal_spreads_a_batch(score, name):
    first, second = np.argsort(-score(name, TOPICS))[:2] // 6
    assert first != second


@pytest.mark.parametrize(
    "name", ["least-confidence", "margin", "entropy", "LC", "MNLP_confidence", "entry_MNLP_confidence"]
)
def test_uncertainty_prefers_the_strange_text(score, name):
    assert score(name, [*(example.text for example in sentences(9)), "Vlorp Quux sued Blee Holdings."]).argmax() == 9


@pytest.mark.parametrize("name", ["least-confidence", "margin"])
def test_long_texts_do_not_tie(score, name):
    shorter, longer = score(name, [" ".join(["Vlorp Quux sued Blee."] * count) for count in (2000, 2200)])
    assert shorter < longer < np.inf


def test_information_density_is_the_papers_formula(score, tagger):
    words = [set(word_hashes(text).tolist()) for text in POOL]
    density = [np.mean([len(one & other) / len(one | other) for other in words if other is not one]) for one in words]
    doubt = [1 - np.exp(reading.log_probability) for reading in tagger.read(POOL)]
    np.testing.assert_allclose(score("density-jaccard", POOL), doubt * np.sqrt(density), rtol=1e-4)


def test_similarity_builds_no_pool_by_pool_matrix():
    texts = list(np.random.default_rng(0).integers(0, 300, (30_000, 10), dtype=np.uint32))
    tracemalloc.start()
    similarity = Jaccard(texts, texts[:500])
    assert similarity.density.shape == similarity.familiarity.shape == (30_000,)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 30_000**2 / 30


@pytest.mark.parametrize("capitals_are_edited", [True, False])
def test_the_learned_strategy_follows_the_corrections(score, capitals_are_edited):
    span = Span(0, 3, "PER") if capitals_are_edited else Span(4, 7, "PER")
    shown = Prelabels([], np.full(2, 0.1, np.float32))
    lessons = [Lesson(Example(f"A{number:02} b{number:02}", (span,)), shown) for number in range(60)]
    texts = ["Vlorp Quux", "vlorp quux"]
    capitals, small = score("learned", texts, lessons=lessons) / score("learned", texts)
    assert capitals > 3 * small if capitals_are_edited else small > 3 * capitals


def test_names_are_read_as_people_type_them():
    assert expert_names(Settings(strategy=" Least_Confidence, lc+mnlp-confidence")) == [
        "least-confidence",
        "LC",
        "MNLP_confidence",
    ]
    assert expert_names(Settings(preset="paper", strategy="mix + learned+random")) == [*MIXTURES["paper"], "learned"]
    with pytest.raises(SpanloopError, match="no strategy 'best'"):
        expert_names(Settings(strategy="mnlp+best"))
    assert all(f" {name}," in STRATEGY_HELP for name in STRATEGIES)
