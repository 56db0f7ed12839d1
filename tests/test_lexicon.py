import numpy as np

from spanloop import Settings
from spanloop.taggers.lexicon import Lexicon
from spanloop.taggers.neural_crf import NeuralCRF
from spanloop.taggers.spelling import word_hash
from spanloop.taggers.weight_files import read_weights
from spanloop.text.spans import Example
from tests.corpus import LABELS, sentences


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


def test_a_text_of_many_blocks_is_blended_as_a_whole(tagger, monkeypatch):
    texts = [" ".join(example.text for example in sentences(20))]
    features = tagger.featurizer.features(texts)

    def blended():
        lexicon = Lexicon.build(features)
        return lexicon.vectors(lexicon.blends(texts, features))

    whole = blended()
    monkeypatch.setattr("spanloop.taggers.lexicon.BLOCK_WORDS", 7)
    np.testing.assert_allclose(blended(), whole, atol=1e-5)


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
