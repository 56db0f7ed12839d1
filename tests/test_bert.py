"""The post's tagger and its three scores."""

import json
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop import Example, Reading, Span, find_words
from spanloop.strategies.confidence import confidences, per_entry
from spanloop.taggers.readings import IndependentTags
from spanloop.text.metrics import span_f1
from spanloop.text.overlapping_tags import spans_of, targets
from spanloop.text.spans import as_span, count_overlaps
from spanloop.text.tags import TagScheme
from tests.corpus import nested_sentences, write_jsonl


def reading_of(chances, entities):
    spans = [Span(place, place + 1, "A") for place in range(entities)]
    return Reading(spans, 0, np.zeros(len(chances), np.float32), IndependentTags(np.array(chances)))


@pytest.mark.parametrize(
    ("mnlp", "entities", "expected"),
    [(0.9695068267227575, 3, 0.9863630383404811), (0.9781149683847055, 1, 0.9873646711056863)],
)
def test_the_posts_worked_examples(mnlp, entities, expected):
    assert per_entry(mnlp, entities) == pytest.approx(expected, abs=1e-15)
    found = confidences(reading_of([[math.exp(mnlp - 1)]], entities))
    assert found[1:] == pytest.approx((mnlp, expected), abs=1e-12)


def test_lc_sums_over_tags_and_mnlp_is_not_divided_by_length():
    found = confidences(reading_of([[0.9, 0.0], [0.0, 0.8], [0.1, 1.0]], entities=2))
    mnlp = (1 + math.log(0.9 * 0.9) + 1 + math.log(0.8)) / 2
    assert found == pytest.approx((0.9 * 0.9 + 0.8, mnlp, 1 - (1 - mnlp) / 2))


@given(st.lists(st.lists(st.sampled_from("BIO"), min_size=6, max_size=6), min_size=1, max_size=3))
def test_spans_of_different_labels_survive_any_overlap(rows):
    text, scheme, spans = "a b c d e f", TagScheme("XYZ"), []
    for label, row in zip("XYZ", rows, strict=False):
        spans += [Span(2 * run.start(), 2 * run.end() - 1, label) for run in re.finditer("[BI]I*", "".join(row))]
    wanted = targets(scheme, Example(text, tuple(spans)), find_words(text))
    assert spans_of(scheme, wanted > 0.5, find_words(text), wanted, overlaps=True) == sorted(spans)


def test_a_label_added_later_is_not_learned_as_absent():
    wanted = targets(TagScheme("XY"), Example("a b", (Span(0, 3, "X"),), frozenset("X")), find_words("a b"))
    np.testing.assert_array_equal(wanted, [[1, 0, np.nan, np.nan], [0, 1, np.nan, np.nan]])


@pytest.mark.long
def test_it_learns_nested_spans_and_rank_prints_the_posts_scores(spanloop, tmp_path, shallow_encoder):
    unseen = nested_sentences(30, seed=1)
    train, new = (
        write_jsonl(tmp_path / "train", nested_sentences(50)),
        write_jsonl(tmp_path / "new", [*unseen, Example("", ())]),
    )
    options = "--tagger", "bert", "--encoder", shallow_encoder, "--out", tmp_path / "model"
    assert "overlap" not in spanloop("train", train, *options).stderr

    done = spanloop("rank", tmp_path / "model", new, "--most-confident")
    *rows, blank = map(json.loads, done.stdout.splitlines())
    found = [list(map(as_span, row["spans"])) for row in rows]
    assert span_f1([unseen[row["index"]].spans for row in rows], found) > 0.9
    assert sum(map(count_overlaps, found)) > 5
    scores = [row["entry_MNLP_confidence"] for row in rows]
    assert scores == sorted(scores, reverse=True) and blank["LC"] is None
    assert scores == pytest.approx([per_entry(row["MNLP_confidence"], len(row["spans"])) for row in rows])
    assert all(0 < row["LC"] <= 6 for row in rows)
