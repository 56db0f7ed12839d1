"""Commands that work on files, with no Label Studio."""

import shutil
import sys
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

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
from spanloop.errors import SpanloopError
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
    from spanloop.learning.caveats import caveats
    from spanloop.learning.contest import MIN_TEXTS, can_pay, contest
    from spanloop.learning.learner import check_methods
    from spanloop.taggers import catalog
    from spanloop.taggers.features import CHUNK_CHARACTERS, chunks
    from spanloop.text.spans import Example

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
    examples = [Example(document.text, document.spans) for document in documents if document.spans is not None]
    labels = sorted({span.label for example in examples for span in example.spans})
    if not labels:
        raise SpanloopError(
            f'{file} has no spans to learn from. Give CoNLL, or JSONL with a "spans" list on each line.'
        )
    if len(examples) < len(documents):
        say(f'{len(documents) - len(examples):,} texts have no "spans" field, so they are left out of the examples.')
    named = {f"text {index:,}": Example(one.text, one.spans or ()) for index, one in enumerate(documents, 1)}
    for caveat in caveats(named, settings.tagger):
        say(caveat)
    model = catalog.make_tagger(settings)
    out.mkdir(parents=True, exist_ok=True)  # to fail before the work, not after it
    # A sample of the unlabelled texts still tells the tagger about their words.
    unlabelled = next(chunks((one.text[:CHUNK_CHARACTERS] for one in documents if one.spans is None), len), [])
    texts = [*examples, *(Example(text, ()) for text in unlabelled if catalog.name_of(model) == catalog.DEFAULT)]
    for chunk in chunks_with_progress(texts, "Encoding", len(texts)):
        for _ in model.prepare(example.text for example in chunk):
            pass
    model.study(unlabelled)
    say(f"Fitting {len(examples):,} texts.")
    with progress() as show:
        model.on_progress = lambda done, total: show("Fitting", done, total)
        tuned = None
        if can_pay(examples, settings):
            verdict, tuned = contest(examples, labels, settings, unlabelled, on_progress=model.on_progress)
            say(f"The fine-tuned model {verdict}.")
        elif fine_tune:
            say(f"Fine-tuning needs --tagger auto, {MIN_TEXTS} texts and {settings.fine_tune_words:,} words.")
        if not tuned:
            model.fit(examples, labels)
    catalog.save(tuned or model, out)
    say(f"Learned {', '.join(labels)} from {len(examples):,} texts. The model is in {out}.")


@reads_files
def tag(folder: ModelFolder, file: File, tagger: OwnTagger = None, *, reading: ReadOptions) -> None:
    """Print FILE's texts with predicted spans, as JSONL."""
    from spanloop.formats import jsonl
    from spanloop.formats.documents import read_documents
    from spanloop.taggers import catalog

    model = catalog.load(folder, read_settings(tagger=tagger))
    for chunk in chunks_with_progress(read_documents(file, reading), "Tagging"):
        print_lines(map(jsonl.dump, chunk, model.tag(document.text for document in chunk)))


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
    import numpy as np

    from spanloop.formats import jsonl
    from spanloop.formats.documents import read_documents
    from spanloop.learning import ranking
    from spanloop.strategies import find_experts
    from spanloop.strategies.confidence import Confidences, confidences
    from spanloop.taggers import catalog

    strategy = strategy or ("entry_MNLP_confidence" if most_confident else None)
    settings = read_settings(strategy=strategy, preset=preset, tagger=tagger)
    experts, rng = find_experts(settings), np.random.default_rng(settings.seed)
    model, documents = catalog.load(folder, settings), list(read_documents(file, reading))
    with_confidences = catalog.name_of(model) == "bert" or experts.keys() & set(Confidences._fields)

    def line(row: ranking.Ranked) -> str:
        fields: dict[str, Any] = {"index": row.index, "score": row.score, "picked_by": row.picked_by}
        if with_confidences:
            fields |= confidences(row.reading)._asdict() if row.reading else dict.fromkeys(Confidences._fields)
        return jsonl.dump(documents[row.index], row.reading.spans if row.reading else [], **fields)

    texts = (
        document.text for chunk in chunks_with_progress(documents, "Scoring", len(documents)) for document in chunk
    )
    print_lines(map(line, ranking.rank(texts, model, experts, rng, reverse=most_confident)))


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
