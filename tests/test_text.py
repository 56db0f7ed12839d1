import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop.text.metrics import count_edits, span_f1
from spanloop.text.spans import Span
from spanloop.text.tags import TagScheme
from spanloop.text.words import WINDOW_WORDS, cut_windows, find_words, split_words

PIECES = [
    "Oslo",
    " ",
    " ",
    "\r\n",
    ".",
    ". ",
    "北",
    "e\u0301",
    "\u0301",
    "👩‍👩‍👧",
    "🇳🇴",
    "🇳",
    "ที่",
    "3.14",
    "\u200b",
    "שלום",
]
texts = st.text() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hi\r\nfrom\r\nOslo", "Hi from Oslo"),
        ("Acme's U.S.-made", "Acme ' s U . S . - made"),
        ("我在Acme工作", "我 在 Acme 工 作"),
        ("cafe\u0301 👩‍👩‍👧🇳🇴", "cafe\u0301 👩‍👩‍👧 🇳🇴"),
        ("नई दिल्ली में", "नई दिल्ली में"),
        ("서울에서", "서 울 에 서"),
        ("ไปกรุง", "ไ ป ก รุ ง"),
        ("می\u200cروم به تهران", "می\u200cروم به تهران"),
    ],
)
def test_words(text, words):
    assert split_words(text) == words.split(" ")


@given(texts)
def test_words_hold_every_visible_character_in_order(text):
    offsets = find_words(text)
    assert (np.diff(offsets.ravel()) >= 0).all()
    assert [text[start:end] for start, end in offsets] == split_words(text)
    assert "".join("".join(split_words(text)).split()) == "".join(text.split())


@given(texts, st.integers(1, 60))
def test_windows_hold_every_word_once(text, repeats):
    text *= repeats
    windows = [split_words(window) for window in cut_windows(text, find_words(text))]
    assert [word for window in windows for word in window] == split_words(text)
    assert all(0 < len(window) <= WINDOW_WORDS for window in windows)


def test_windows_end_with_a_sentence():
    text = "It cost 3.50 at example.com on that day. " * 50
    assert all(window.endswith("day.") for window in cut_windows(text, find_words(text)))


@given(texts, st.data())
def test_spans_survive_the_tag_scheme(text, data):
    words, scheme, spans, first = find_words(text), TagScheme(["A", "B-x"]), [], 0
    while first < len(words):
        stop = min(len(words), first + data.draw(st.integers(1, 3)))
        if label := data.draw(st.sampled_from([None, *scheme.labels])):
            spans.append(Span(int(words[first, 0]), int(words[stop - 1, 1]), label))
        first = stop
    tags = scheme.tags(spans, words)
    assert scheme.spans(tags, words, np.ones(len(words))) == spans
    assert scheme.allowed_transitions()[np.append(-1, tags)[:-1], tags].all()


@pytest.mark.parametrize(
    ("spans", "tags"),
    [
        ([Span(4, 8, "A")], [0, 1, 0]),  # spaces around it
        ([Span(9, 11, "A")], [0, 0, 1]),  # part of a word
        ([Span(8, 12, "B"), Span(0, 12, "A")], [1, 2, 2]),  # nested
        ([Span(4, 5, "A"), Span(0, 4, "gone")], [0, 0, 0]),
    ],
)
def test_untidy_spans(spans, tags):
    text = "Bank of Oslo"
    assert TagScheme("AB").tags(spans, find_words(text)).tolist() == tags


def test_metrics():
    right, wrong, missed = Span(0, 1, "A", score=0.5), Span(2, 3, "A"), Span(2, 3, "B")
    assert count_edits([right, wrong], [Span(0, 1, "A"), missed]) == 2
    assert span_f1([[right, missed], [right]], [[right, wrong], []]) == pytest.approx(2 / 5)
