"""Spans that overlap, in the default tagger."""

from hypothesis import given
from hypothesis import strategies as st

from spanloop import Example, Learner, Settings, Span, load
from spanloop.learning.caveats import caveats
from spanloop.taggers import catalog
from spanloop.text.layers import layers, merge, relations, too_deep
from spanloop.text.metrics import span_f1
from spanloop.text.spans import count_overlaps
from tests.corpus import LABELS, nested_sentences, sentences

spans = st.builds(
    lambda start, size, label: Span(start, start + size, label),
    st.integers(0, 9),
    st.integers(1, 5),
    st.sampled_from("AB"),
)


@given(st.lists(st.sets(spans, max_size=9), min_size=1, max_size=3))
def test_layers_are_flat_and_together_hold_every_span(annotations):
    found = layers([Example("x" * 14, tuple(sorted(own))) for own in annotations], "AB")
    assert (len(found) == 1) == (not any(map(count_overlaps, annotations)))
    for index, own in enumerate(annotations):
        parts = [layer.examples[index].spans for layer in found]
        held = merge([span for part in parts for span in part], relations([Example("", tuple(own))], "AB"))
        assert not any(map(count_overlaps, parts)) and set(held) <= own and len(held) + too_deep(own) == len(own)


def test_spans_overlap_only_as_the_examples_did():
    bank, oslo, rival = Span(0, 12, "ORG", 0.7), Span(8, 12, "LOC", 0.6), Span(0, 12, "LOC", 0.5)
    assert merge([rival, oslo, bank, bank], {("within", "ORG", "LOC")}) == [bank, oslo]
    assert merge([rival, oslo, bank], set()) == [bank]


def test_nested_spans_are_learned_as_soon_as_there_are_any(tmp_path):
    learner = Learner(["Rain in Lima", "Bank of Oslo"], LABELS)
    learner.teach(0, [(8, 12, "LOC")])
    learner.refit()
    learner.teach(1, [(0, 12, "ORG"), (8, 12, "LOC")])
    learner.save(tmp_path)
    assert load(tmp_path).tag(["Bank of Oslo"]) == [[Span(0, 12, "ORG"), Span(8, 12, "LOC")]]


def with_roles(example):
    """Each name also gets a second label, and each person a third."""
    more = [Span(span.start, span.end, "name") for span in example.spans]
    more += [Span(span.start, span.end, "actor") for span in example.spans if span.label == "PER"]
    return Example(example.text, tuple(sorted([*example.spans, *more])))


def test_nesting_and_several_labels_on_one_span_carry_over_to_new_texts():
    tagger = catalog.make_tagger(Settings())
    tagger.fit(list(map(with_roles, nested_sentences(60))), [*LABELS, "name", "actor"])
    unseen = list(map(with_roles, nested_sentences(40, seed=1)))
    assert span_f1([example.spans for example in unseen], tagger.tag(example.text for example in unseen)) > 0.93


def test_labels_of_different_texts_do_not_compete():
    def renamed(example):
        spans = tuple(Span(span.start, span.end, span.label.lower()) for span in example.spans)
        return Example(example.text, spans, frozenset(label.lower() for label in LABELS))

    titles = [Example(example.text, example.spans, frozenset(LABELS)) for example in sentences(40)]
    tagger, unseen = catalog.make_tagger(Settings()), sentences(30, seed=2)
    tagger.fit([*titles, *map(renamed, sentences(40, seed=1))], [*LABELS, *map(str.lower, LABELS)])
    both = [example.spans + renamed(example).spans for example in unseen]
    assert span_f1(both, tagger.tag(example.text for example in unseen)) > 0.9


def test_no_span_is_moved_or_dropped_in_silence():
    examples = {
        "task 1": Example(" Oslo 北京 😀", (Span(0, 6, "A"), Span(6, 7, "A"), Span(9, 10, "A"))),
        "task 2": Example("Oslos  fjord", (Span(0, 4, "A"), Span(5, 7, "A"))),
        "task 3": Example("a", tuple(Span(0, 1, label) for label in "ABCDEFGH")),
    }
    cut, blank, deep = caveats(examples, "auto")
    assert cut.startswith("1 span(s), such as in task 2, cut a word") and "task 2, hold only white" in blank
    assert deep.startswith("2 span(s), such as in task 3")
    assert list(caveats(examples, "crfsuite"))[-1].startswith("7 span(s), such as in task 3, overlap")
