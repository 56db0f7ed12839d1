"""Commands that work on files, with no Label Studio."""

import shutil
import sys
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from spanloop.cli.options import (
    Encoder,
    FeatureSet,
    File,
    LabelMap,
    Preset,
    StartModel,
    StrategyName,
    TaggerName,
    Terms,
    print_lines,
    read_settings,
    say,
)
from spanloop.cli.progress import chunks_with_progress, progress
from spanloop.cli.reading import reads_files
from spanloop.formats.options import ReadOptions

ModelFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A saved model.")]
OwnTagger = Annotated[
    str | None, typer.Option("--tagger", metavar="T", help="The module:Class of a model that your own tagger made.")
]


@reads_files
def train(
    file: File,
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where to save the model.")],
    preset: Preset = None,
    tagger: TaggerName = None,
    features: FeatureSet = None,
    encoder: Encoder = None,
    fine_tune: Annotated[
        bool | None, typer.Option(help="Whether auto also tries fine-tuning, and keeps the better. Else only on a GPU.")
    ] = None,
    terms: Terms = None,
    start_model: StartModel = None,
    label_map: LabelMap = None,
    *,
    reading: ReadOptions,
) -> None:
    """Fit a model on the labelled texts of FILE, and save it."""
    from spanloop.formats.documents import read_documents
    from spanloop.learning import training
    from spanloop.learning.learner import check_methods
    from spanloop.taggers import catalog

    settings = read_settings(
        preset=preset,
        tagger=tagger,
        features=features,
        encoder=encoder,
        fine_tune=fine_tune,
        terms=terms,
        start_model=start_model,
        label_map=label_map,
    )
    check_methods(settings)
    documents = list(read_documents(file, reading))
    out.mkdir(parents=True, exist_ok=True)  # to fail before the work, not after it
    with progress() as show:
        catalog.save(training.train(documents, settings, say, show), out)
    say(f"The model is in {out}.")


@reads_files
def tag(folder: ModelFolder, file: File, tagger: OwnTagger = None, *, reading: ReadOptions) -> None:
    """Print FILE's texts with predicted spans, as JSONL."""
    from spanloop.formats import jsonl
    from spanloop.formats.documents import read_documents
    from spanloop.taggers import catalog

    model = catalog.load(folder, read_settings(tagger=tagger))
    for chunk in chunks_with_progress(read_documents(file, reading), "Tagging"):
        print_lines(map(jsonl.dump, chunk, model.tag(document.text for document in chunk), strict=True))


@reads_files
def rank(
    folder: ModelFolder,
    file: File,
    strategy: StrategyName = None,
    most_confident: Annotated[
        bool,
        typer.Option(
            "--most-confident",
            help="Reverse the order, to check the model. The strategy is then entry_MNLP_confidence.",
        ),
    ] = False,
    preset: Preset = None,
    tagger: OwnTagger = None,
    *,
    reading: ReadOptions,
) -> None:
    """Like `tag`, with scores, the most useful to label first."""
    from spanloop.formats.documents import read_documents
    from spanloop.learning.ranking import ranked_lines
    from spanloop.strategies import find_experts
    from spanloop.taggers import catalog

    strategy = strategy or ("entry_MNLP_confidence" if most_confident else None)
    settings = read_settings(strategy=strategy, preset=preset, tagger=tagger)
    experts, model = find_experts(settings), catalog.load(folder, settings)
    documents = list(read_documents(file, reading))
    texts = (one.text for chunk in chunks_with_progress(documents, "Scoring", len(documents)) for one in chunk)
    print_lines(ranked_lines(documents, texts, model, experts, most_confident))


class Target(StrEnum):
    JSONL = "jsonl"
    CONLL = "conll"
    LABEL_STUDIO = "label-studio"


@reads_files
def convert(
    file: File,
    to: Annotated[Target, typer.Option(case_sensitive=False, help="The format to print.")],
    lossy: Annotated[bool, typer.Option("--lossy", help="Leave out what CoNLL cannot hold, and say how much.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Print FILE in another format, with all its spans."""
    from spanloop.formats import writers
    from spanloop.formats.documents import read_documents

    conll = writers.ConllWriter(lossy)
    write = conll if to == Target.CONLL else writers.to_jsonl if to == Target.JSONL else writers.to_label_studio
    # Nothing is printed until all is converted, so that a failure cannot pass for a shorter file.
    with tempfile.TemporaryFile() as converted:
        converted.writelines(f"{line}\n".encode() for line in write(read_documents(file, reading)))
        converted.seek(0)
        shutil.copyfileobj(converted, sys.stdout.buffer)
    sys.stdout.flush()
    for what, count in conll.losses.items():
        say(f"Left out {count:,} times: {what}.")
