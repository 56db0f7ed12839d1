"""An encoder with a sigmoid for each tag on top, and how it is trained."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray

from spanloop.taggers.arithmetic import fastest_float
from spanloop.taggers.transformer import Pieces, Transformer
from spanloop.text.arrays import Floats
from spanloop.text.chunks import chunks

ENCODER_RATE, HEAD_RATE = 1e-4, 2e-3
BATCH_WORDS = 200
_WARM_UP = 0.1
_LENGTH_JITTER = 0.3  # batches are of like lengths, to save padding, but not the same in each epoch


def count_steps(words: int) -> int:
    """A few epochs of a few texts would learn nothing: 50 sentences get about 20, 250 get 10, and no set under 3."""
    return math.ceil(max(30, 4 * math.sqrt(words), 3 * words / BATCH_WORDS))


class Network:
    def __init__(self, encoder: str, tags: int) -> None:
        """It is then either trained or restored, once."""
        self._transformer = Transformer(encoder)
        self.batch_words = self._transformer.batch_words
        self._head = torch.nn.Linear(self._transformer.config.hidden_size, tags, device=self._transformer.device)
        self._parts = torch.nn.ModuleDict({"encoder": self._transformer.model, "head": self._head})
        self._arrays: Mapping[str, NDArray[np.float16]] = {}
        self._lock = threading.Lock()

    def read(self, windows: Sequence[str]) -> list[Floats]:
        """The scores [word, tag] of each window."""
        with self._lock, torch.inference_mode():
            return [scores.cpu().numpy() for scores in self.scores(self._transformer.split(windows))]

    def learn(
        self, windows: Sequence[str], targets: Sequence[Floats], seed: int, on_progress: Callable[[int, int], None]
    ) -> None:
        """A target is [word, tag], and NaN where it is not known."""
        pieces, known = self._transformer.split(windows), np.concatenate(targets)
        steps = count_steps(len(known))
        optimizer = torch.optim.AdamW(
            [
                {"params": self._transformer.model.parameters(), "lr": ENCODER_RATE},
                {"params": self._head.parameters(), "lr": HEAD_RATE},
            ],
            fused=True,
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps))
        )
        # Nearly every answer is no. Starting from each tag's frequency spares the steps that would learn only that.
        frequencies = (np.nansum(known, axis=0) + 0.5) / (len(known) + 1)
        self._head.bias.data.copy_(torch.from_numpy(frequencies).logit())
        self._head.weight.data.zero_()
        self._parts.train()
        with torch.random.fork_rng():
            torch.manual_seed(seed % 2**63)
            for step, batch in enumerate(islice(_batches(targets, np.random.default_rng(seed)), steps)):
                self.loss([pieces[index] for index in batch], [targets[index] for index in batch]).backward()  # type: ignore[no-untyped-call]
                torch.nn.utils.clip_grad_norm_(self._parts.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                on_progress(step + 1, steps)
        # Through the rounding of a saved model, so that the two agree.
        self.restore({name: values.half().cpu().numpy() for name, values in self._parts.state_dict().items()})

    def arrays(self) -> Mapping[str, NDArray[np.float16]]:
        """All but the piece table, which is not trained."""
        return self._arrays

    def restore(self, arrays: Mapping[str, NDArray[np.float16]]) -> None:
        try:
            self._parts.load_state_dict({name: torch.from_numpy(values) for name, values in arrays.items()})
        except RuntimeError:
            raise ValueError("its weights do not fit its encoder") from None
        self._arrays = arrays
        self._parts.eval()
        self._transformer.freeze()

    def scores(self, pieces: Sequence[Pieces]) -> list[torch.Tensor]:
        device, dtype = self._transformer.device, fastest_float(self._transformer.device)
        # Training keeps its weights in float32, and multiplies in the faster type.
        with torch.autocast(device.type, dtype, enabled=self._parts.training and dtype != torch.float32):
            states = self._transformer.run(pieces)
        return [
            torch.from_numpy(window.pooling.toarray()).to(device) @ self._head(rows)
            for window, rows in zip(pieces, states, strict=True)
        ]

    def loss(self, pieces: Sequence[Pieces], targets: Sequence[Floats]) -> torch.Tensor:
        scores = torch.cat(self.scores(pieces))
        wanted = torch.from_numpy(np.concatenate(targets)).to(scores.device)
        known = ~wanted.isnan()
        total = torch.nn.functional.binary_cross_entropy_with_logits(scores[known], wanted[known], reduction="sum")
        return total / len(scores)


def _batches(targets: Sequence[Floats], rng: np.random.Generator) -> Iterator[list[int]]:
    lengths = np.array([len(rows) for rows in targets])
    while True:
        order = np.argsort(lengths * rng.lognormal(0, _LENGTH_JITTER, len(lengths))).tolist()
        epoch = list(chunks(order, lambda index: lengths[index], BATCH_WORDS))
        yield from (epoch[index] for index in rng.permutation(len(epoch)))
