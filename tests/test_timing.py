import numpy as np
import pytest

from spanloop import Learner, Settings
from spanloop.learning.timing import MIN_TIMINGS, Timing, fit_cost
from tests.corpus import LABELS, sentences


@pytest.mark.parametrize("cost", [(4, 0.3, 2.5), (20, 0.1, 1), (1, 0.6, 8)])
def test_the_seconds_are_found_in_spite_of_breaks(cost):
    rng = np.random.default_rng(0)
    words, edits = rng.integers(3, 90, 400), rng.poisson(1.5, 400)
    seconds = (cost[0] + cost[1] * words + cost[2] * edits) * rng.lognormal(0, 0.2, 400)
    seconds += (rng.random(400) < 0.15) * rng.uniform(120, 4000, 400)
    task, *rates = fit_cost(list(map(Timing, words, edits, seconds, strict=True)))
    assert task == pytest.approx(cost[0], abs=2) and rates == pytest.approx(cost[1:], rel=0.4)


def test_too_few_or_impossible_times_give_no_cost():
    odd = [Timing(5, 1, seconds) for seconds in (0, -3, float("nan"), float("inf"))]
    assert fit_cost([Timing(5, 1, 3.0)] * (MIN_TIMINGS - 1) + odd) is None


def test_answers_that_are_all_alike_still_give_each_part_a_cost():
    task, word, edit = fit_cost([Timing(10, 0, 9.0)] * 30)
    assert task + 10 * word == pytest.approx(9, rel=0.02) and min(task, word, edit) > 0.1


def test_longer_texts_are_picked_where_opening_a_task_is_what_takes_time():
    examples = sentences(400)
    texts = [example.text for example in examples[:40]]
    texts += [" ".join(one.text for one in examples[first : first + 1 + first % 6]) for first in range(40, 394, 5)]
    picked, experts = [], {"root": lambda candidates, rng: candidates.per_cost(np.sqrt(candidates.words))}
    for seconds in (lambda text: 30 + len(text) / 1000), (lambda text: len(text) / 10):
        learner = Learner(texts, LABELS, settings=Settings(audit_share=0), experts=experts)
        for key, example in enumerate(examples[:40]):
            learner.teach(key, example.spans, seconds=seconds(example.text))
        picked.append(sum(pick.words for pick in learner.next_batch()))
    assert picked[0] > 1.5 * picked[1]
