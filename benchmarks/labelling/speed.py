"""Times on one corpus, each beside its rival's in the same run."""

from functools import partial
from pathlib import Path
from statistics import median

import transformers
from threadpoolctl import threadpool_limits

from benchmarks.labelling.corpora import SENTENCES, labels_of, sentences, split_of
from benchmarks.labelling.rivals import retrain_as_the_example_does
from benchmarks.meters import seconds
from spanloop import Learner, Settings
from spanloop.taggers.encoder import DEPTH, Encoder
from spanloop.taggers.features import Featurizer, local_encoder
from spanloop.taggers.neural_crf import NeuralCRF
from spanloop.taggers.transformer import Transformer
from spanloop.taggers.vector_cache import VectorCache
from spanloop.text.metrics import span_f1
from spanloop.text.words import split_words

CANDIDATES, LABELLED, _ROUNDS = 2000, 255, 5


class _Float32(Transformer):
    def freeze(self):
        return self


class _Float32Encoder(Encoder):
    def __init__(self, name):
        super(Encoder, self).__init__(_Float32(name, DEPTH))


def measure(corpus: Path, scratch: Path) -> dict[str, float]:
    split, labels = split_of(corpus, 0), labels_of(corpus)
    examples = [gold.example for gold in split.pool[:LABELLED]]
    figures = {f"round at {size}": time_round(corpus, size) for size in (LABELLED, 500, 5000)}
    retrain_as_the_example_does(examples[:1], labels)  # so that no download is timed
    figures["D"] = seconds(lambda: retrain_as_the_example_does(examples, labels))
    return figures | time_encoding(split, examples, labels, scratch)


def time_round(corpus: Path, labelled: int) -> float:
    """Ten answers have come in: refit, rescore the candidates and pick. On one thread, as in the backend."""
    ordered = sentences(corpus)
    golds = (ordered[SENTENCES:] + ordered[:SENTENCES])[-labelled - CANDIDATES :]
    learner = Learner([gold.text for gold in golds], labels_of(corpus), settings=Settings(working_set_words=10**6))
    for key in range(labelled - 10 * (_ROUNDS // 2 + 1)):
        learner.teach(key, golds[key].spans)
    batch, times = learner.next_batch(), []
    with threadpool_limits(1, "blas"):
        for _ in range(_ROUNDS):
            for pick in batch:
                learner.shown[pick.key] = next(learner.tagger.prelabel([golds[pick.key].text]))
                learner.teach(pick.key, golds[pick.key].spans)
            batch.clear()
            times.append(seconds(lambda: batch.extend(learner.next_batch())))
    return median(times)


def time_encoding(split, examples, labels, scratch: Path) -> dict[str, float]:
    settings, figures, texts = Settings(), {}, [gold.text for gold in split.test]
    for name, encoder in ("ours", local_encoder(settings.encoder)), ("float32", _Float32Encoder(settings.encoder)):
        tagger, cache = NeuralCRF(settings), VectorCache(scratch / name, 10**9, settings.encoder)
        tagger.featurizer = Featurizer(settings.encoder, cache, lambda _, encoder=encoder: encoder)
        tagger.fit(examples, labels)
        if name == "ours":
            figures["ours words/s"] = _words(texts) / seconds(partial(tagger.tag, texts))
        figures[f"{name} F1"] = span_f1([gold.spans for gold in split.test], tagger.tag(texts))
    pipeline, some = (
        transformers.pipeline("token-classification", settings.encoder, ignore_labels=["LABEL_0", "LABEL_1"]),
        texts[:150],
    )
    pipeline(texts[-1])
    return figures | {"pipeline words/s": _words(some) / seconds(lambda: [pipeline(text) for text in some])}


def _words(texts) -> int:
    return sum(len(split_words(text)) for text in texts)
