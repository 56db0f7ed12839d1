import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from spanloop import Settings, Span, find_words
from spanloop.taggers.int8 import quantise
from spanloop.taggers.lexicon import Lexicon
from spanloop.taggers.neural_crf import NeuralCRF
from spanloop.taggers.spelling import word_hash
from spanloop.taggers.weight_files import read_weights
from spanloop.taggers.widening import widen
from spanloop.text.spans import Example
from spanloop.text.tags import EdgeScheme, TagScheme
from tests.corpus import LABELS, sentences


def test_every_finite_half_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert np.array_equal(widen(halves), halves.astype(np.float32))


def test_eight_bits_survive_a_huge_dimension_and_ignore_the_batch():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 64))
    model[0].weight.data[:, 3] /= 50
    rows = torch.randn(1, 40, 64) + 100 * (torch.arange(64) == 3)
    exact = model(rows).detach()
    quantise(model, lambda: model(rows[:, :5]))
    assert model[0].weight.dtype == torch.int8 and (model(rows) - exact).std() < 0.05 * exact.std(dim=1).mean()
    torch.testing.assert_close(model(rows[:, 7:8]), model(rows)[:, 7:8])
    assert model(torch.zeros(1, 1, 64)).isfinite().all()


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


def test_the_uses_of_a_word_are_drawn_together(tagger):
    texts = [example.text for example in sentences(200)]
    features = tagger.featurizer.features(texts)
    lexicon = Lexicon.build(features)
    blends = lexicon.blends(texts, features)
    uses = np.concatenate([text.spelling[:, 0] for text in features]) == word_hash("Oslo")
    plain = (blends.vectors - lexicon.mean) * lexicon.scale

    def likeness(vectors):
        vectors = vectors[uses] / np.linalg.norm(vectors[uses], axis=1, keepdims=True)
        return (vectors @ vectors.T).mean()

    assert 1 - likeness(lexicon.vectors(blends)) < (1 - likeness(plain)) / 3


def test_the_words_of_a_deleted_text_leave_the_saved_model(tmp_path):
    def knows(tagger):
        tagger.save(tmp_path)
        return any(
            word_hash("Vlorp") in array
            for array in read_weights(tmp_path / "crf.safetensors")[0].values()
            if array.dtype == np.uint32
        )

    tagger, examples = NeuralCRF(Settings()), sentences(20)
    tagger.fit([*examples, Example("Vlorp met Vlorp", ())], LABELS)
    assert knows(tagger)
    restored = NeuralCRF(Settings())
    restored.restore(tmp_path)
    for model in tagger, restored:
        model.fit(examples, LABELS)
        assert not knows(model)
