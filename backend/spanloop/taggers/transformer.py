"""A pretrained Hugging Face model, fed with windows of words. The frozen encoder and `bert` are built on it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.utils.tqdm import enable_progress_bars
from numpy.typing import NDArray
from scipy import sparse
from tokenizers import Tokenizer
from tokenizers.models import Unigram
from transformers.utils.hub import cached_file

from spanloop.errors import SpanloopError
from spanloop.taggers.arithmetic import fastest_float, fastest_integers
from spanloop.text.words import find_words

MAX_PIECES = 512
_WEIGHTS = "model.safetensors", "pytorch_model.bin"
_VOCABULARIES = "tokenizer.json", "vocab.txt", "vocab.json", "sentencepiece.bpe.model", "spiece.model", "spm.model"
_SAMPLE = "On 3 May 2019, a clerk (in Lisbon) wrote: It's 42% cheaper! Москва, 東京 and the river are far away."

# oneDNN keeps the kernels of a thousand batch shapes, which costs hundreds of megabytes and gains no time.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16")
os.environ.setdefault("LRU_CACHE_CAPACITY", "16")
# Else, for a model without safetensors, transformers sends its name to a service that converts it.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
# cuDNN's attention plans anew for each batch shape, which on a GPU takes ten times as long as a sentence does.
torch.backends.cuda.enable_cudnn_sdp(False)


class Pieces(NamedTuple):
    """A window, as the model reads it."""

    ids: list[int]
    # [word, piece] weights: the mean of the pieces that a word touches, or else the nearest one.
    pooling: sparse.csr_array


class Transformer:
    """Not for two threads at once."""

    def __init__(self, name: str, depth: float = 1, *, classifier: bool = False) -> None:
        """It stops that far up its layers. A classifier gives the scores of its labels, and not hidden states.

        It is in float32, as training needs, until it is frozen.
        """
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        # Enough to keep the hardware busy; on a CPU, few enough that more urgent work never waits long.
        self.batch_words = 16_000 if self.device.type == "cuda" else 512
        transformers.logging.set_verbosity_error()  # it would list the layers that we leave out
        transformers.logging.disable_progress_bar()
        enable_progress_bars()  # the line above also hides downloads
        loader: Any = transformers.AutoModelForTokenClassification if classifier else transformers.AutoModel
        config = read_config(name)
        config.num_hidden_layers = max(1, round(config.num_hidden_layers * depth))
        with _loading(name) as options:
            self._tokenizer = _read_tokenizer(name, options)
            model = loader.from_pretrained(name, config=config, **options)
        self.config = config
        self.model = (model.get_encoder() if config.is_encoder_decoder else model).eval()
        # The piece table is most of a multilingual model. Left as it is, it stays on disk and few rows are ever read.
        self._table = self.model.get_input_embeddings().requires_grad_(False)
        self.model.set_input_embeddings(torch.nn.Embedding(1, self._table.embedding_dim))
        self.model.to(self.device, torch.float32)

        probe = self._tokenizer.encode(".")
        first, last = np.flatnonzero(np.array(probe.special_tokens_mask) == 0)[[0, -1]]
        self._opening, self._closing, self._filler = probe.ids[:first], probe.ids[last + 1 :], probe.ids[last]
        positions = min(getattr(config, "max_position_embeddings", MAX_PIECES), MAX_PIECES)
        # RoBERTa spends two of its positions on padding.
        self._room = positions - 2 - len(self._opening) - len(self._closing)

    def freeze(self) -> Transformer:
        """Change to the fastest arithmetic that the hardware has."""
        if self.device.type == "cpu" and (product := fastest_integers()):
            from spanloop.taggers.int8 import quantise

            quantise(self.model, product, lambda: self.run(self.split([_SAMPLE])))
        else:
            self.model.to(fastest_float(self.device))
        return self

    def split(self, windows: Sequence[str]) -> list[Pieces]:
        found = self._tokenizer.encode_batch(list(windows), add_special_tokens=False)
        # A window of invisible characters has no pieces, but its words still need vectors.
        return [
            Pieces(pieces.ids or [self._filler], _pooling(window, np.array(pieces.offsets or [(0, 0)])))
            for window, pieces in zip(windows, found, strict=True)
        ]

    def run(self, windows: Sequence[Pieces]) -> list[torch.Tensor]:
        """[piece, dimension] for each window. One with more pieces than the model takes is run in parts."""
        starts = [range(0, len(window.ids), self._room) for window in windows]
        parts = [
            window.ids[start : start + self._room] for window, own in zip(windows, starts, strict=True) for start in own
        ]
        states = {}
        for group in self._groups(parts):
            rows = [torch.tensor(self._opening + parts[index] + self._closing) for index in group]
            ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
            output = self.model(
                inputs_embeds=self._table(ids).to(self.device, self.model.dtype),
                attention_mask=mask.to(self.device).long(),
            )
            for index, row in zip(group, output[0].float(), strict=True):
                states[index] = row[len(self._opening) :][: len(parts[index])]
        ordered = (states[index] for index in range(len(parts)))
        return [torch.cat([next(ordered) for _ in own]) for own in starts]

    def _groups(self, parts: list[list[int]]) -> Iterator[list[int]]:
        """Parts of like length, so that little is padding and memory is bounded."""
        group: list[int] = []
        for index in sorted(range(len(parts)), key=lambda index: len(parts[index])):
            if group and (len(group) + 1) * len(parts[index]) > 3 * self.batch_words:
                yield group
                group = []
            group.append(index)
        if group:
            yield group


def read_config(name: str) -> Any:
    with _loading(name) as options:
        return transformers.AutoConfig.from_pretrained(name, **options)


def _read_tokenizer(name: str, options: dict[str, Any]) -> Any:
    tokenizer: Any = None
    with suppress(OSError):
        tokenizer = Tokenizer.from_file(str(cached_file(name, "tokenizer.json", **options)))
    # Transformers would take seconds to build a large Unigram one anew. Other kinds have settings outside that file.
    if not (tokenizer and isinstance(tokenizer.model, Unigram)):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "<s>" in a text is text
    return tokenizer


@contextmanager
def _loading(name: str) -> Iterator[dict[str, Any]]:
    try:
        yield {"trust_remote_code": False, "local_files_only": _is_downloaded(name)}
    except Exception as error:  # of the network, the files or the model: each library has its own classes
        raise SpanloopError(
            f"Cannot load the model {name!r}: {error}\n"
            "SPANLOOP_ENCODER, SPANLOOP_START_MODEL and SPANLOOP_ENTITY_MODEL each take a Hugging Face name, "
            "or a folder made by save_pretrained."
        ) from error


def _is_downloaded(name: str) -> bool:
    """Then the hub is not asked again: with no network that takes minutes, and new weights would not fit our models."""
    return Path(name).is_dir() or all(
        any(isinstance(try_to_load_from_cache(name, file), str) for file in files)
        for files in (_WEIGHTS, _VOCABULARIES)
    )


def _pooling(window: str, pieces: NDArray[np.int64]) -> sparse.csr_array:
    words = find_words(window)
    first = np.minimum(pieces[:, 1].searchsorted(words[:, 0], "right"), len(pieces) - 1)
    counts = np.maximum(pieces[:, 0].searchsorted(words[:, 1]) - first, 1)
    rows = np.append(0, counts.cumsum())
    columns = np.arange(rows[-1]) + np.repeat(first - rows[:-1], counts)
    weights = np.repeat(1 / counts, counts).astype(np.float32)
    return sparse.csr_array((weights, columns, rows), shape=(len(words), len(pieces)))
