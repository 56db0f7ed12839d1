import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from spanloop.quality.calibration import Marks
from spanloop.quality.choosing import Work, compare
from spanloop.quality.estimate import estimate
from spanloop.quality.evidence import Answer, Unlabelled, out_of_fold
from spanloop.quality.findings import Kind
from spanloop.quality.review import LIKELY, review
from spanloop.quality.stopping import advise, can_advise
from spanloop.settings import Settings
from spanloop.taggers.crfsuite import CRFsuite
from spanloop.taggers.neural_crf import NeuralCRF
from spanloop.taggers.readings import Prelabels
from spanloop.text.metrics import span_f1
from spanloop.text.spans import Example, Span
from tests.corpus import LABELS, nested_sentences, sentences, write_jsonl

TEXT = "a b c d e f g h"


def invented(count, rng):
    """Texts read by a model that is twice as sure as it should be, and how hard each is for it."""
    for _ in range(count):
        sureness = rng.normal(6, 3) + rng.normal(0, 2, 8) + [0, 0, 6, 6, 6, 6, 6, 6]
        wrong = rng.random(8) > expit(sureness / 2)
        true = [Span(2 * word, 2 * word + 1, "A") for word in range(8) if wrong[word] != (word < 2)]
        yield Example(TEXT, tuple(true)), Prelabels([Span(0, 1, "A"), Span(2, 3, "A")], expit(-sureness).astype("f"))


def f1_of(texts):
    return span_f1((example.spans for example, _ in texts), (prelabels.spans for _, prelabels in texts))


def estimate_of(answers, pool, labels=("A",)):
    sample = [(Unlabelled(Example(TEXT, ())), prelabels) for _, prelabels in pool]
    return estimate(answers, [None] * len(answers), sample, labels, np.random.default_rng(0))


def test_the_estimate_sees_past_picks_that_are_the_hardest_texts():
    texts = list(invented(3000, np.random.default_rng(0)))
    audits, rest = texts[:25], sorted(texts[25:], key=lambda pair: -pair[1].doubt.sum())
    picks, pool = rest[:225], rest[225:]
    found = estimate_of([Answer(*one, picked=True) for one in picks] + [Answer(*one) for one in audits], pool, "AB")
    assert f1_of(picks + audits) < f1_of(texts) - 0.2
    for quality, truth in (found.new_text, f1_of(texts)), (found.unlabelled, f1_of(pool)):
        assert quality.f1.low < truth < quality.f1.high and abs(quality.f1.value - truth) < 0.06
    assert found.new_text.labels["A"] and found.new_text.labels["B"] is None


def test_too_little_data_gives_no_number_and_an_empty_pool_still_does():
    texts = list(invented(200, np.random.default_rng(1)))
    assert estimate_of([Answer(*one) for one in texts[:12]], texts) is None
    assert estimate_of([], []) is None
    found = estimate_of([Answer(*one) for one in texts], [])
    assert found.unlabelled is None and found.new_text.f1.value == pytest.approx(f1_of(texts), abs=0.02)


def test_blind_audits_expose_annotators_who_accept_wrong_prelabels():
    texts = list(invented(2000, np.random.default_rng(2)))
    accepted = [
        Answer(Example(TEXT, tuple(prelabels.spans)) if place % 4 else example, prelabels, shown=True)
        for place, (example, prelabels) in enumerate(texts[:250])
    ]
    pool, truth = texts[350:], f1_of(texts[350:])
    fooled = estimate_of(accepted, pool)
    assert fooled.unlabelled.f1.low > truth and fooled.inflation is None
    found = estimate_of(accepted + [Answer(*one, blind=True) for one in texts[250:350]], pool)
    assert found.unlabelled.f1.low < truth < found.unlabelled.f1.high and found.inflation.low > 0
    assert found.new_text.f1.low < truth < found.new_text.f1.high


def test_answers_from_before_a_label_was_added_say_nothing_of_the_model():
    texts = list(invented(700, np.random.default_rng(3)))
    old = [Answer(Example(TEXT, tuple(prelabels.spans)), prelabels, complete=False) for _, prelabels in texts[:400]]
    assert estimate_of(old, texts[500:]) is None
    found = estimate_of(old + [Answer(*one) for one in texts[400:500]], texts[500:])
    assert found.new_text.f1.low < f1_of(texts) < found.new_text.f1.high


places = st.tuples(st.integers(0, 14), st.integers(1, 5), st.sampled_from("AB"))
span_sets = st.sets(places.map(lambda place: Span(place[0], min(15, place[0] + place[1]), place[2])), max_size=5)


@given(span_sets, span_sets)
def test_marks_count_each_span_once(true, guessed):
    guessed = [span for span in guessed if TEXT[span.start : span.end].strip()]
    marks = Marks.of(Example(TEXT, tuple(true)), Prelabels(guessed, np.full(8, 0.1, "f")), ["A", "B"])
    right, wrong, missed = marks.counts(2).sum(axis=1)
    assert (right, right + wrong, right + missed) == (len(true & set(guessed)), len(guessed), len(true))
    assert marks.overlooked.sum() <= missed


@given(span_sets, span_sets)
def test_disagreements_lead_from_one_annotation_to_the_other(ours, theirs):
    found = review([Answer(Example(TEXT, tuple(ours)), others=[theirs])], [None])
    for finding in found:
        if finding.kind == Kind.ANNOTATORS:
            ours = ours - set(finding.annotated) | set(finding.suggested)
    assert ours == theirs


def test_advice_follows_the_change_and_what_is_left():
    today = [[Span(0, 1, "A")]] * 100
    much, little = ([[Span(0, 1, "B")]] * changed + today[changed:] for changed in (20, 1))
    assert not advise(200, 1000, much, today).stop and advise(200, 1000, little, today).stop
    assert (
        advise(200, 1000, much, today).gain
        > advise(800, 1000, much, today).gain
        > advise(800, 0, much, today).gain
        == 0
    )
    assert not advise(3000, 100_000, much, today).stop and advise(40, 5000, [[]] * 900, [[]] * 900) is None
    assert can_advise(40, sentences(40)) and not can_advise(400, [Example(TEXT, ())] * 400)


def test_chosen_tasks_are_compared_with_random_ones_once_there_are_enough():
    chosen, random = [Work(10, 2, 8), Work(10, 4, 9), Work(10, 3, 900)] * 10, [Work(20, 1, 4), Work(20, 3, None)] * 5
    found = compare(chosen, random)
    assert (found.chosen.edits_per_word, found.chosen.seconds_per_task, found.random.seconds_per_task) == (0.3, 9, 4)
    assert 1 < found.ratio.low < 3 < found.ratio.high and compare(chosen, random[:9]).ratio is None


def test_a_phrase_that_is_labelled_otherwise_elsewhere():
    readings = [(Span(3, 11, "LOC"),)] * 3 + [(Span(3, 11, "ORG"),), ()]
    answers = [Answer(Example(f"In New York {place}", spans)) for place, spans in enumerate(readings)]
    answers += [Answer(Example("In New Yorker", ())), Answer(Example("In New York", (), frozenset({"PER"})))]
    found = review(answers, [None] * 7)
    assert {(one.key, one.kind, one.suggested) for one in found} == {(key, Kind.PHRASE, readings[0]) for key in (3, 4)}
    assert "LOC in 3 of its 5 uses" in found[0].reason


def test_a_copy_of_a_text_does_not_vouch_for_it():
    odd = Example("It rained after lunch.", (Span(3, 9, "ORG"),))
    readings = out_of_fold([odd] * 5 + sentences(30), LABELS, NeuralCRF(Settings()))
    assert [reading.spans for reading in readings[:5]] == [[]] * 5
    assert out_of_fold([odd], LABELS, NeuralCRF(Settings())) == [None]


def test_a_forgotten_inner_span_is_found():
    examples = nested_sentences(60)
    index, whole = next((index, one) for index, one in enumerate(examples) if "Bank" in one.text)
    examples[index] = Example(whole.text, tuple(span for span in whole.spans if span.label != "LOC"))
    [worst, *_] = review(list(map(Answer, examples)), out_of_fold(examples, LABELS, NeuralCRF(Settings())))
    assert (worst.key, worst.annotated, worst.suggested[0].label) == (index, (), "LOC")


def test_the_papers_tagger_disputes_a_changed_label_too():
    examples = sentences(150)
    first, *others = examples[0].spans
    examples[0] = Example(
        examples[0].text, (Span(first.start, first.end, "ORG" if first.label == "PER" else "PER"), *others)
    )
    [worst, *_] = review(list(map(Answer, examples)), out_of_fold(examples, LABELS, CRFsuite(Settings())))
    assert (worst.key, worst.suggested) == (0, (first,)) and "model" in worst.reason and worst.score > LIKELY


@pytest.mark.long
def test_the_command_puts_planted_errors_first(spanloop, tmp_path):
    examples = sentences(100)
    dropped, relabelled, *_ = (index for index, one in enumerate(examples) if one.text.startswith("Shares"))
    lost, (changed, kept) = examples[dropped].spans[1], examples[relabelled].spans
    examples[dropped] = Example(examples[dropped].text, examples[dropped].spans[:1])
    examples[relabelled] = Example(examples[relabelled].text, (Span(changed.start, changed.end, "LOC"), kept))
    file = write_jsonl(tmp_path / "texts.jsonl", examples)
    file.write_text('{"text": "Grace flew to Lima.", "id": 77}\n' + file.read_text())
    env = {"LABEL_STUDIO_URL": "http://studio.example"}
    lines = list(map(json.loads, spanloop("review", file, "--project", 4, env=env).stdout.splitlines()))
    worst = {line["index"] - 1: line for line in lines[:2]}
    assert worst.keys() == {dropped, relabelled} and worst[dropped]["text"] == examples[dropped].text
    [finding] = worst[dropped]["findings"]
    quoted = examples[dropped].text[lost.start : lost.end]
    assert finding["suggested"] == [{"start": lost.start, "end": lost.end, "label": "PER", "text": quoted}]
    assert (lines[-1]["kind"], lines[-1]["url"]) == ("spot-check", "http://studio.example/projects/4/data?task=77")

    (tmp_path / "plain.txt").write_text("Grace flew to Lima.\n")
    assert "no spans" in spanloop("review", tmp_path / "plain.txt", status=1).stderr
    assert "--project" in spanloop("review", status=1).stderr
