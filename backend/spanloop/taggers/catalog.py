"""Taggers by name, and model folders: a manifest beside the tagger's own files."""

import inspect
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError

from spanloop.errors import SpanloopError
from spanloop.names import find_name, import_object, is_import_path
from spanloop.settings import Settings
from spanloop.taggers.base import Tagger

DEFAULT = "neural-crf"
# Imported when they are chosen, since `bert` brings in torch.
TAGGERS = {
    DEFAULT: "spanloop.taggers.neural_crf:NeuralCRF",
    "crfsuite": "spanloop.taggers.crfsuite:CRFsuite",
    "bert": "spanloop.taggers.bert:Bert",
}
MANIFEST = "spanloop.json"
FORMAT = 1


class NewerModel(SpanloopError):
    """It is not damaged, and must not be replaced."""


class Manifest(NamedTuple):
    tagger: str
    encoder: str
    start_model: str | None


def find_tagger(name: str) -> str:
    """One of TAGGERS, or an import path."""
    name = find_name(name, ["auto", *TAGGERS], "tagger")
    return DEFAULT if name == "auto" else name


def tagger_class(name: str) -> type[Tagger]:
    name = find_tagger(name)
    found = import_object(TAGGERS.get(name, name), "tagger")
    if not (inspect.isclass(found) and issubclass(found, Tagger)):
        raise SpanloopError(f"{name!r} is not a tagger. Name a subclass of spanloop.Tagger.")
    if inspect.isabstract(found):
        raise SpanloopError(f"The tagger {name!r} must define {', '.join(sorted(found.__abstractmethods__))}.")
    return found


def make_tagger(settings: Settings) -> Tagger:
    return tagger_class(settings.tagger)(settings)


def name_of(tagger: Tagger) -> str:
    path = f"{type(tagger).__module__}:{type(tagger).__qualname__}"
    return next((name for name, known in TAGGERS.items() if known == path), path)


def save(tagger: Tagger, folder: Path) -> None:
    if not tagger.trained:
        raise SpanloopError("There is no model to save yet. Label at least one text that has words in it.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    tagger.save(folder)
    manifest = {"format": FORMAT, "tagger": name_of(tagger), "encoder": tagger.settings.encoder}
    if name_of(tagger) == DEFAULT and tagger.settings.start_model:
        manifest["start_model"] = tagger.settings.start_model
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise SpanloopError(f"{folder} is not a model: it has no {MANIFEST}. Make one with `spanloop train`.")
    with _reading(folder):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise NewerModel(
                f"The model in {folder} has format {manifest['format']}; this release reads up to {FORMAT}. "
                "Upgrade Spanloop."
            )
        return Manifest(
            str(manifest["tagger"]),
            str(manifest["encoder"]),
            manifest.get("start_model") and str(manifest["start_model"]),
        )


def load(folder: str | os.PathLike[str], settings: Settings | None = None) -> Tagger:
    """Open a saved model. Its `tag(texts)` gives the spans of each text."""
    folder = Path(folder)
    manifest, settings = read_manifest(folder), settings or Settings.read()
    if is_import_path(manifest.tagger):
        # A folder from elsewhere must not choose what is imported.
        if is_import_path(settings.tagger):
            tagger_class(settings.tagger)
        if manifest.tagger.partition(":")[0] not in sys.modules:
            raise SpanloopError(
                f"The model in {folder} needs the tagger {manifest.tagger!r}, which is not Spanloop's own. "
                "If you trust that code, name it with --tagger or SPANLOOP_TAGGER."
            )
    tagger = make_tagger(settings.model_copy(update=manifest._asdict()))
    with _reading(folder):
        tagger.restore(folder)
    return tagger


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, KeyError, SafetensorError, TypeError, ValueError) as error:
        raise SpanloopError(f"The model in {folder} is damaged ({error!r}). Copy or train it again.") from error
