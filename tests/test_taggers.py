"""The contract of every tagger, and what is particular to the neural CRF."""

import json

import numpy as np
import pytest

from spanloop import SpanloopError, load
from spanloop.formats.documents import read_documents
from spanloop.taggers import catalog
from spanloop.taggers.neural_crf import NeuralCRF
from spanloop.text.metrics import span_f1
from spanloop.text.spans import Example, Span
from tests.corpus import LABELS, sentences, shared_data

UNSEEN = sentences(60, seed=1)
TEXTS = [example.text for example in UNSEEN]


@pytest.fixture(params=catalog.TAGGERS)
def untrained(request, featurizer):
    return catalog.make_tagger(request.param, featurizer)


def test_it_learns_saves_and_forgets(untrained, tmp_path):
    assert not untrained.trained and untrained.tag(["Oslo"]) == [[]]
    untrained.fit([*sentences(60), Example("", ())], LABELS)
    assert span_f1([example.spans for example in UNSEEN], untrained.tag(TEXTS)) > 0.9
    catalog.save(untrained, tmp_path)
    assert load(tmp_path).tag(TEXTS) == untrained.tag(TEXTS)
    untrained.fit([], LABELS)
    assert not untrained.trained


def test_readings_are_probabilities(untrained):
    untrained.fit(sentences(20), LABELS)
    known, blank, strange = untrained.read([sentences(1)[0].text, " ", "Xqz Vlorp \ud83d of Blee"])
    assert strange.log_probability < known.log_probability <= blank.log_probability == 0
    assert (len(blank.doubt), len(strange.doubt)) == (0, 5)
    assert -1e-6 < strange.doubt.min() <= strange.doubt.max() <= 1 - np.exp(strange.log_probability) + 1e-6
    assert known.spans and all(0.5 < span.score <= 1 for span in known.spans)


def test_it_can_learn_that_there_is_nothing(untrained):
    untrained.fit([Example("Rain", ())], LABELS)
    assert untrained.trained and untrained.tag(["Rain", "Bob"]) == [[], []]


def test_the_end_of_a_long_text_is_tagged(tagger):
    text = " ".join(TEXTS * 20) + " Alice flew to Oslo yesterday."
    assert tagger.tag([text])[0][-1] == Span(text.rindex("Oslo"), text.rindex("Oslo") + 4, "LOC")


def test_warm_refits_end_where_a_cold_fit_does(featurizer, tagger):
    warm, examples = NeuralCRF(featurizer), sentences(40)
    mistaken = Example("Nobody could find it.", (Span(7, 12, "ORG"),))
    for count in range(1, 41):
        warm.fit(examples[:count] + [mistaken] * (count < 39), LABELS)
    texts = [*TEXTS, mistaken.text]
    ours, cold = ([reading.log_probability for reading in model.read(texts)] for model in (warm, tagger))
    np.testing.assert_allclose(ours, cold, atol=0.05)


def test_a_model_holds_no_words(tagger, tmp_path):
    catalog.save(tagger, tmp_path)
    content = b"".join(file.read_bytes() for file in tmp_path.iterdir()).lower()
    assert b"nairobi" not in content and b"yesterday" not in content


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


def test_it_learns_real_sentences(featurizer):
    documents = list(read_documents(shared_data("corpora/mit-restaurant.conll.gz")))[:500]
    examples, model = [Example(document.text, document.spans) for document in documents], NeuralCRF(featurizer)
    model.fit(examples[::2], sorted({span.label for example in examples for span in example.spans}))
    held_out = examples[1::2]
    assert span_f1([example.spans for example in held_out], model.tag(example.text for example in held_out)) > 0.55
