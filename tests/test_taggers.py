"""The contract of every tagger, and what is particular to the neural CRF."""

import json

import numpy as np
import pytest

from spanloop import Settings, SpanloopError, load
from spanloop.formats.documents import read_documents
from spanloop.taggers import catalog
from spanloop.taggers.neural_crf import NeuralCRF
from spanloop.text.metrics import span_f1
from spanloop.text.spans import Example, Span, count_overlaps
from tests.corpus import LABELS, POS_LABELS, pos_sentences, sentences, shared_data

UNSEEN = sentences(60, seed=1)
TEXTS = [example.text for example in UNSEEN]


@pytest.fixture(params=catalog.TAGGERS)
def untrained(request, shallow_encoder):
    encoder = {"encoder": shallow_encoder} if request.param == "bert" else {}
    return catalog.make_tagger(Settings(tagger=request.param, **encoder))


def test_it_learns_saves_and_forgets(untrained, tmp_path):
    assert not untrained.trained and untrained.tag(["Oslo"]) == [[]]
    untrained.fit([*sentences(50), Example("", ())], LABELS)
    assert span_f1([example.spans for example in UNSEEN], untrained.tag(TEXTS)) > 0.9
    long = " ".join(TEXTS * 5) + " Alice flew to Oslo yesterday."
    assert untrained.tag([long])[0][-1] == Span(long.rindex("Oslo"), long.rindex("Oslo") + 4, "LOC")
    catalog.save(untrained, tmp_path)
    assert load(tmp_path).tag(TEXTS) == untrained.tag(TEXTS)
    content = b"".join(file.read_bytes() for file in tmp_path.iterdir()).lower()
    assert b"nairobi" not in content and b"yesterday" not in content
    untrained.fit([Example(" ", ())], LABELS)
    assert not untrained.trained


def test_parts_of_speech_cover_every_word_and_stay_apart(untrained, tmp_path):
    first, second, *rest = pos_sentences(30)
    untrained.fit([Example(first.text, first.spans[1:]), Example(second.text, ()), *rest], POS_LABELS)  # two slips
    catalog.save(untrained, tmp_path)
    model, unseen = load(tmp_path), pos_sentences(30, seed=1)
    assert span_f1([example.spans for example in unseen], model.tag(example.text for example in unseen)) > 0.9
    strange = "Xqz 42 vlorp 北 ÉÉÉ of qq."
    [spans] = model.tag([strange])
    assert all(any(span.start <= place < span.end for span in spans) for place in (0, 4, 7, 13, 15, 19, 22))
    assert not count_overlaps(spans)


@pytest.mark.parametrize("name", catalog.TAGGERS)
def test_readings_are_probabilities(name):
    untrained = catalog.make_tagger(Settings(tagger=name))
    untrained.fit(sentences(20), LABELS)
    known, blank, strange = untrained.read([sentences(1)[0].text, " ", "Xqz Vlorp \ud83d of Blee"])
    assert strange.log_probability < known.log_probability <= blank.log_probability == 0
    assert (len(blank.doubt), len(strange.doubt)) == (0, 5)
    assert -1e-6 < strange.doubt.min() <= strange.doubt.max() <= 1 - np.exp(strange.log_probability) + 1e-6
    assert untrained.read([]) == [] and strange.distribution.marginals.shape[0] == 5
    assert strange.distribution.entropy() > known.distribution.entropy() >= 0
    assert known.spans and all(0.5 < span.score <= 1 for span in known.spans)


def test_it_can_learn_that_there_is_nothing(untrained):
    untrained.fit([Example("Rain", ())], LABELS)
    assert untrained.trained and untrained.tag(["Rain", "Bob"]) == [[], []]


def test_warm_refits_end_where_a_cold_fit_does():
    warm, tagger, examples = NeuralCRF(Settings()), NeuralCRF(Settings()), sentences(40)
    for model in warm, tagger:
        model.study([example.text for example in examples])
    tagger.fit(examples, LABELS)
    mistaken = Example("Nobody could find it.", (Span(7, 12, "ORG"),))
    for count in range(1, 41):
        warm.fit(examples[:count] + [mistaken] * (count < 39), LABELS)
    texts = [*TEXTS, mistaken.text]
    ours, cold = ([reading.log_probability for reading in model.read(texts)] for model in (warm, tagger))
    np.testing.assert_allclose(ours, cold, atol=0.05)


def test_a_model_that_cannot_be_opened_says_why(tagger, tmp_path):
    with pytest.raises(SpanloopError, match="not a model"):
        load(tmp_path)
    catalog.save(tagger, tmp_path)
    (tmp_path / "crf.safetensors").write_bytes(b"cut short")
    with pytest.raises(SpanloopError, match="damaged"):
        load(tmp_path)
    (tmp_path / catalog.MANIFEST).write_text(json.dumps({"format": 99}))
    with pytest.raises(SpanloopError, match="Upgrade"):
        load(tmp_path)


def test_it_learns_real_sentences():
    documents = list(read_documents(shared_data("corpora/mit-restaurant.conll.gz")))[:500]
    examples, model = [Example(document.text, document.spans) for document in documents], NeuralCRF(Settings())
    model.fit(examples[::2], sorted({span.label for example in examples for span in example.spans}))
    held_out = examples[1::2]
    assert span_f1([example.spans for example in held_out], model.tag(example.text for example in held_out)) > 0.55


@pytest.mark.parametrize("name", ["auto", "crfsuite"])
def test_words_are_not_forced_under_labels_that_nobody_used(name):
    tagger = catalog.make_tagger(Settings(tagger=name, features="ner"))
    tagger.fit(pos_sentences(10), ["renamed"])
    [reading] = tagger.read(["the dog sees"])
    assert reading.spans == [] and reading.log_probability > -0.1


def test_any_script_is_learned_at_its_own_offsets():
    cases = [
        ("我在北京工作", 2, 4),
        ("Hi\r\nfrom\r\nOslo", 10, 14),
        ("👩\u200d🔬 Zoe\u0308 😀", 4, 8),
        ("אני גר בעיר חיפה היום", 12, 16),
    ]
    tagger = catalog.make_tagger(Settings())
    tagger.fit([Example(text, (Span(start, end, "LOC"),)) for text, start, end in cases], ["LOC"])
    assert tagger.tag(text for text, _, _ in cases) == [[Span(start, end, "LOC")] for _, start, end in cases]


def test_a_label_added_later_neither_floods_nor_is_held_back():
    def without_places(example):
        return Example(
            example.text, tuple(span for span in example.spans if span.label != "LOC"), frozenset(LABELS[:2])
        )

    def places(found):
        return [[span for span in spans if span.label == "LOC"] for spans in found]

    tagger, old = NeuralCRF(Settings()), list(map(without_places, sentences(60)))
    tagger.fit(old, LABELS)
    assert not any(places(tagger.tag(TEXTS)))
    scores = []
    for examples in old + sentences(12, seed=2), sentences(12, seed=2):
        tagger.fit(examples, LABELS)
        scores.append(span_f1(places(example.spans for example in UNSEEN), places(tagger.tag(TEXTS))))
    assert scores[0] > scores[1] - 0.1 > 0.3
