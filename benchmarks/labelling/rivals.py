"""Rivals C and D, and the strategy that C picks by."""

import numpy as np
import torch
import transformers

from spanloop import Reading, Tagger
from spanloop.taggers.chain_readings import read_chains
from spanloop.taggers.crf_weights import legal
from spanloop.taggers.features import windows_of
from spanloop.taggers.fine_tuning import Network
from spanloop.taggers.spelling import spell
from spanloop.text.chunks import chunks
from spanloop.text.tags import TagScheme
from spanloop.text.words import split_words

EXAMPLE_MODEL = "distilbert/distilbert-base-uncased"


class _Softmax(Network):
    def loss(self, pieces, targets):
        scores = torch.cat(self.scores(pieces))
        return torch.nn.functional.cross_entropy(scores, torch.from_numpy(np.concatenate(targets)).to(scores.device))


class FineTuned(Tagger):
    """The usual recipe: all layers, afresh each time, with a softmax over BIO tags. Only legal tags are decoded."""

    def __init__(self, settings):
        super().__init__(settings)
        self._network = self._scheme = None

    @property
    def trained(self):
        return self._network is not None

    def fit(self, examples, labels):
        self._scheme, windows, targets = TagScheme.of(examples, labels), [], []
        for example in examples:
            rest = np.eye(self._scheme.size, dtype="f")[self._scheme.tags(example.spans, spell(example.text).words)]
            for window in windows_of(example.text):
                own, rest = np.split(rest, [len(split_words(window))])
                windows.append(window)
                targets.append(own)
        self._network = None  # so that two are never held
        self._network = _Softmax(self.settings.encoder, self._scheme.size)
        self._network.learn(windows, targets, self.settings.seed, self.on_progress)

    def read(self, texts) -> list[Reading]:
        ordered, scores = sorted({window for text in texts for window in windows_of(text)}, key=len), {}
        for batch in chunks(ordered, lambda window: len(split_words(window)), self._network.batch_words):
            scores |= zip(batch, self._network.read(batch), strict=True)
        emissions = np.concatenate([scores[window] for text in texts for window in windows_of(text)])
        steps = legal(np.zeros((self._scheme.size + 1, self._scheme.size), "f"), self._scheme)
        return read_chains(texts, [spell(text).words for text in texts], emissions, steps, self._scheme)

    def save(self, folder):
        raise NotImplementedError("a rival is only measured")

    restore = save


def shen_mnlp(candidates, rng):
    """As published: divided by the length alone."""
    return -candidates.log_probabilities / candidates.words


def retrain_as_the_example_does(examples, labels):
    """The settings of Label Studio's huggingface_ner example, from loading the pretrained model to the last step."""
    scheme, tokenizer = TagScheme(labels), transformers.AutoTokenizer.from_pretrained(EXAMPLE_MODEL)
    model = transformers.AutoModelForTokenClassification.from_pretrained(EXAMPLE_MODEL, num_labels=scheme.size)
    model.to("cuda" if torch.cuda.is_available() else "cpu").train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, weight_decay=0.01, fused=True)
    rng = np.random.default_rng(0)
    for _ in range(3):
        for batch in chunks((examples[index] for index in rng.permutation(len(examples))), lambda _: 1, 8):
            words = [split_words(example.text) for example in batch]
            inputs = tokenizer(words, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt")
            tags = [scheme.tags(example.spans, spell(example.text).words).tolist() for example in batch]
            wanted = [
                [-100 if word is None else own[word] for word in inputs.word_ids(row)] for row, own in enumerate(tags)
            ]
            model(**inputs.to(model.device), labels=torch.tensor(wanted, device=model.device)).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
