"""Taggers by name, and model folders: a manifest beside the tagger's own files."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError

from spanloop.errors import SpanloopError
from spanloop.settings import Settings
from spanloop.taggers.base import Tagger
from spanloop.taggers.features import EncoderLoader, Featurizer, local_encoder, shared_featurizer
from spanloop.taggers.neural_crf import NeuralCRF

TAGGERS: dict[str, Callable[[Featurizer], Tagger]] = {"auto": NeuralCRF, NeuralCRF.name: NeuralCRF}
MANIFEST = "spanloop.json"
FORMAT = 1


def make_tagger(name: str, featurizer: Featurizer) -> Tagger:
    if name not in TAGGERS:
        raise SpanloopError(f"There is no tagger {name!r}. Choose one of: {', '.join(TAGGERS)}.")
    return TAGGERS[name](featurizer)


def save(tagger: Tagger, folder: Path) -> None:
    if not tagger.trained:
        raise SpanloopError("There is no model to save yet. Label at least one text that has words in it.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    tagger.save(folder)
    manifest = {"format": FORMAT, "tagger": tagger.name, "encoder": tagger.encoder}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def load(
    folder: str | os.PathLike[str], settings: Settings | None = None, *, load_encoder: EncoderLoader = local_encoder
) -> Tagger:
    """Open a saved model. Its `tag(texts)` gives the spans of each text."""
    folder = Path(folder)
    if not (folder / MANIFEST).is_file():
        raise SpanloopError(f"{folder} is not a model: it has no {MANIFEST}. Make one with `spanloop train`.")
    settings = settings or Settings.read()
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise SpanloopError(
                f"The model in {folder} has format {manifest['format']}; this release reads up to {FORMAT}. "
                "Upgrade Spanloop."
            )
        tagger = make_tagger(manifest["tagger"], shared_featurizer(settings, manifest["encoder"], load_encoder))
        tagger.restore(folder)
    except (FileNotFoundError, KeyError, SafetensorError, TypeError, ValueError) as error:
        raise SpanloopError(f"The model in {folder} is damaged ({error!r}). Copy or train it again.") from error
    return tagger
