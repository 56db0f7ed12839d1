"""A frozen Hugging Face encoder that gives one vector a word. The only module that imports torch."""

import os
import threading
import timeit
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import transformers
from huggingface_hub.utils.tqdm import enable_progress_bars
from numpy.typing import NDArray
from scipy import sparse

from spanloop.errors import SpanloopError
from spanloop.text.words import Offsets, find_words

# The middle layers know more about words than the last, and stopping there saves a third of the work.
DEPTH = 2 / 3
MAX_PIECES = 512

# oneDNN keeps the kernels of a thousand batch shapes, which costs hundreds of megabytes and gains no time.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16")
os.environ.setdefault("LRU_CACHE_CAPACITY", "16")


class Encoder:
    def __init__(self, name: str) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.dtype = fastest_precision(self.device)
        # Enough to keep the hardware busy; on a CPU, few enough that more urgent work never waits long.
        self.batch_words = 16_000 if self.device.type == "cuda" else 512
        self._lock = threading.Lock()
        transformers.logging.set_verbosity_error()  # it would list the layers that we leave out
        transformers.logging.disable_progress_bar()
        enable_progress_bars()  # the line above also hides downloads
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            config.num_hidden_layers = max(1, round(config.num_hidden_layers * DEPTH))
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model = transformers.AutoModel.from_pretrained(name, config=config, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise SpanloopError(
                f"Cannot load the encoder {name!r}: {error}\n"
                "Set SPANLOOP_ENCODER to a Hugging Face name, or to a folder made by save_pretrained."
            ) from error
        self._model = (model.get_encoder() if config.is_encoder_decoder else model).eval()
        # The piece table is most of a multilingual model. Left as it is, it stays on disk and few rows are ever read.
        self._table = self._model.get_input_embeddings()
        self._model.set_input_embeddings(torch.nn.Embedding(1, self._table.embedding_dim))
        self._model.to(self.device, self.dtype)

        probe = self._tokenizer("a", return_special_tokens_mask=True)
        ordinary = np.flatnonzero(np.array(probe["special_tokens_mask"]) == 0)
        self._opening, self._closing = probe["input_ids"][: ordinary[0]], probe["input_ids"][ordinary[-1] + 1 :]
        positions = min(getattr(config, "max_position_embeddings", MAX_PIECES), MAX_PIECES)
        # RoBERTa spends two of its positions on padding.
        self._room = positions - 2 - len(self._opening) - len(self._closing)

    def encode(self, windows: Sequence[str]) -> list[NDArray[np.float16]]:
        """[word, dimension] for each window. One with more pieces than the model takes is encoded in parts."""
        with self._lock:
            pieces = self._tokenizer(
                list(windows),
                add_special_tokens=False,
                split_special_tokens=True,
                return_offsets_mapping=True,
                verbose=False,
            )
            # A window of invisible characters has no pieces, but its words still need vectors.
            piece_ids = [ids or [self._tokenizer.unk_token_id or 0] for ids in pieces["input_ids"]]
            parts = [ids[start : start + self._room] for ids in piece_ids for start in range(0, len(ids), self._room)]
            encoded = iter(self._encode_parts(parts))
        vectors = []
        for window, ids, offsets in zip(windows, piece_ids, pieces["offset_mapping"], strict=True):
            states = np.concatenate([next(encoded) for _ in range(0, len(ids), self._room)])
            pooled = _pooling(find_words(window), np.array(offsets or [(0, 0)])) @ states
            vectors.append(torch.from_numpy(pooled).clamp(-6e4, 6e4).half().numpy())
        return vectors

    @torch.inference_mode()
    def _encode_parts(self, parts: list[list[int]]) -> list[NDArray[np.float32]]:
        states = {}
        for group in self._groups(parts):
            rows = [torch.tensor(self._opening + parts[index] + self._closing) for index in group]
            ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
            output = self._model(
                inputs_embeds=self._table(ids).to(self.device, self.dtype), attention_mask=mask.to(self.device).long()
            )
            for index, row in zip(group, output.last_hidden_state.cpu().float().numpy(), strict=True):
                states[index] = row[len(self._opening) :][: len(parts[index])]
        return [states[index] for index in range(len(parts))]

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


def _pooling(words: Offsets, pieces: NDArray[np.int64]) -> sparse.csr_array:
    """[word, piece] weights: the mean of the pieces that a word touches, or else the nearest one."""
    first = np.minimum(pieces[:, 1].searchsorted(words[:, 0], "right"), len(pieces) - 1)
    counts = np.maximum(pieces[:, 0].searchsorted(words[:, 1]) - first, 1)
    rows = np.append(0, counts.cumsum())
    columns = np.arange(rows[-1]) + np.repeat(first - rows[:-1], counts)
    weights = np.repeat(1 / counts, counts).astype(np.float32)
    return sparse.csr_array((weights, columns, rows), shape=(len(words), len(pieces)))


def fastest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Many CPUs only emulate it, slowly, so time it instead of asking."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32

    def seconds(dtype: torch.dtype) -> float:
        inputs, weights = torch.ones(256, 768, dtype=dtype), torch.ones(768, 768, dtype=dtype)
        return min(timeit.repeat(lambda: torch.nn.functional.linear(inputs, weights), number=1, repeat=8))

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, threads that wait for each other would drown the difference
    try:
        return min((torch.float32, torch.bfloat16), key=seconds)
    finally:
        torch.set_num_threads(threads)
