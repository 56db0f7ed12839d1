"""What the web process asks of the worker, which alone holds large models. Both ends of each call are here."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from spanloop.errors import SpanloopError, Unavailable
from spanloop.settings import Settings
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.features import local_encoder
from spanloop.taggers.readings import Prelabels
from spanloop.taggers.vector_cache import Vectors
from spanloop.text.chunks import chunks
from spanloop.text.spans import Span

logger = logging.getLogger(__name__)

Ask = Callable[[bytes], bytes]

# The worker's newest model of each project, by the project's folder, with its number.
_held: dict[Path, tuple[int, Tagger]] = {}
# Other projects' calls get their turn between pieces of this many characters.
_CALL_CHARACTERS = 3000


@dataclass
class WorkerEncoder:
    ask: Ask
    name: str
    batch_words: int = 512

    def encode(self, windows: Sequence[str]) -> list[Vectors]:
        vectors = safetensors.numpy.load(_call(self.ask, "encode", self.name, windows))
        return [vectors[str(index)] for index in range(len(windows))]


@dataclass
class WorkerTagger:
    ask: Ask
    folder: Path  # within MODEL_DIR, which may be mounted elsewhere on the worker's machine

    def prelabel(self, texts: Sequence[str]) -> list[Prelabels]:
        return [
            Prelabels([Span(*span) for span in spans], np.array(doubt, np.float32))
            for chunk in chunks(texts, len, _CALL_CHARACTERS)
            for spans, doubt in json.loads(_call(self.ask, "prelabel", str(self.folder), chunk))
        ]


def _call(ask: Ask, verb: str, model: str, texts: Sequence[str]) -> bytes:
    if not (reply := ask(json.dumps([verb, model, texts]).encode())):
        raise Unavailable(f"The worker could not {verb} with {model!r}. The backend's log has the cause.")
    return reply


def load_encoder(settings: Settings) -> None:
    logger.info("Loading the encoder %s. The first time, it is downloaded.", settings.encoder)
    try:
        local_encoder(settings.encoder)
        logger.info("The encoder is ready.")
    except Exception as error:  # this thread must live to answer, and each call tries again
        logger.error("%s", error, exc_info=not isinstance(error, SpanloopError))


def answer(request: bytes, settings: Settings) -> bytes:
    """Empty if it fails."""
    verb, model, texts = json.loads(request)
    try:
        if verb == "encode":
            vectors = local_encoder(model).encode(texts)
            return safetensors.numpy.save({str(index): rows for index, rows in enumerate(vectors)})
        found = held_model(settings.model_dir / model, settings).prelabel(texts)
        return json.dumps([[list(map(astuple, spans)), doubt.tolist()] for spans, doubt in found]).encode()
    except Exception as error:
        logger.error("Cannot %s a text for /predict. %s", verb, error, exc_info=not isinstance(error, SpanloopError))
        return b""


def held_model(folder: Path, settings: Settings) -> Tagger:
    """The model in that folder, or the project's next if that was published meanwhile."""
    held = _held.get(folder.parent)
    return held[1] if held and held[0] >= int(folder.name) else hold_model(folder, settings)


def hold_model(folder: Path, settings: Settings) -> Tagger:
    tagger = catalog.load(folder, settings)
    _held[folder.parent] = int(folder.name), tagger
    return tagger


def release_model(folder: Path) -> None:
    _held.pop(folder.parent, None)
