import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spanloop import Span, find_words
from spanloop.text.tags import EdgeScheme, TagScheme
from tests.corpus import LABELS


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(1, 4), st.sampled_from(LABELS))))
def test_edge_tags_are_legal_and_give_back_the_spans(drawn):
    words = find_words("a b c d e f g h i j k l")
    spans = [Span(2 * first, min(23, 2 * (first + length) - 1), label) for first, length, label in drawn]
    scheme, plain, sure = EdgeScheme(LABELS), TagScheme(LABELS), np.ones(12, np.float32)
    tags = scheme.tags(spans, words)
    assert scheme.allowed_transitions()[[-1, *tags[:-1]], tags].all() and not scheme.unfinished[tags[-1]]
    found = scheme.spans(tags, words, sure)
    assert found == plain.spans(plain.tags(spans, words), words, sure)
    other = EdgeScheme(["place", "other"])
    renamed = other.spans(scheme.renumbered(other, {"LOC": "place"})[tags], words, sure)
    assert renamed == [Span(span.start, span.end, "place") for span in found if span.label == "LOC"]
