"""A project's model, as a folder to take away."""

import json
import shutil
from datetime import date
from importlib.metadata import version
from pathlib import Path

from spanloop.errors import SpanloopError
from spanloop.service.store import Store
from spanloop.service.tables import Project
from spanloop.taggers import catalog

CARD = "README.md"
_HASHED = (
    "It holds no text, but it does hold hashes of the words that it was trained on, with their weights. Whoever has it "
    "can test whether a word was in those texts and how it was labelled, and can recover most of those words, names "
    "included, by trying a dictionary."
)
_REVEALS = {
    catalog.DEFAULT: f"{_HASHED} The same goes for listed terms, and for words that came up more than once in a sample "
    "of the project's unlabelled texts, of which it also holds the mean vectors. "
    "Some of those texts may have been deleted since.",
    "crfsuite": _HASHED,
    "bert": "It holds no text. But a fine-tuned network remembers its training texts, and whoever has it can test "
    "whether a phrase was among them and how it was labelled.",
}


def export(store: Store, project: Project, out: Path | None) -> Path:
    """Without `out`, into a folder that is named after the model's version."""
    source, out = store.trained_model(project), out or Path(project.model_version)
    if out.exists() and any(out.iterdir()):
        raise SpanloopError(f"{out} is not empty. Give --out a new folder, or remove that one.")
    manifest = catalog.read_manifest(source)
    shutil.copytree(source, out, dirs_exist_ok=True)
    (out / CARD).write_text(_card(project, manifest), encoding="utf-8")
    return out


def _card(project: Project, manifest: catalog.Manifest) -> str:
    facts = {
        "version": project.model_version,
        "exported": f"{date.today()}, by Spanloop {version('spanloop')}, in model format {catalog.FORMAT}",
        **{name: value for name, value in manifest._asdict().items() if value},
        "tasks labelled": project.trained_on,
        "labels": project.labeling.labels,
    }
    # As JSON in an indented block, a label's name stays text.
    listed = "\n".join(f"    {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in facts.items())
    reveals = _REVEALS.get(manifest.tagger, "Its tagger is not one of Spanloop's, and may have saved any of that text.")
    return f"""# A span tagger from Spanloop

{listed}

```python
import spanloop

[spans] = spanloop.load("this folder").tag(["A text to tag."])
```

It needs no Label Studio. Pretrained models that it builds on are not in this folder, and are loaded by name on first
use. It is meant for texts like those that it learned from.

## What it may reveal of the training text

{reveals} Share it only as you would share the texts.
"""
