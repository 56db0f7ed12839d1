"""What several commands share."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from spanloop.settings import Settings


_FILE_HELP = "JSON, JSONL, CSV, TSV, CoNLL, CoNLL-U or one text a line, gzipped or not; or a folder of text files."

File = Annotated[Path, typer.Argument(metavar="FILE", help=_FILE_HELP)]
OptionalFile = Annotated[Path | None, typer.Argument(metavar="[FILE]", help=f"{_FILE_HELP} Else a bundled sample.")]
Labels = Annotated[
    str, typer.Option(metavar="A,B", help="The labels. Else those in FILE, or Person, Organization and Location.")
]
Relabel = Annotated[bool, typer.Option("--relabel", help="Leave FILE's spans out, and label its texts afresh.")]
BackendUrl = Annotated[
    str | None, typer.Option(help="The backend's address as Label Studio sees it. At first, http://127.0.0.1:9090.")
]
PROJECT_HELP = "The project's number, as in Label Studio's address bar."
ProjectNumber = Annotated[int, typer.Option(min=0, max=10**18, metavar="N", help=PROJECT_HELP)]
OptionalProject = Annotated[int | None, typer.Option(min=0, max=10**18, metavar="N", help=f"{PROJECT_HELP} Else all.")]
OnlyProject = Annotated[
    int | None, typer.Option(min=0, max=10**18, metavar="N", help=f"{PROJECT_HELP} Else the only one.")
]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="paper is the published system of Mendonça et al. (2020).")
]
TaggerName = Annotated[
    str | None,
    typer.Option(metavar="T", help="auto (the default), neural-crf, crfsuite, bert, or your own module:Class."),
]
FeatureSet = Annotated[
    str | None, typer.Option(metavar="SET", help="Of crfsuite: ner or pos. Else pos if every word has a label.")
]
STRATEGY_HELP = (
    "mix (the default), mnlp, coverage, lookalikes, variety, learned, random, "
    "least-confidence, margin, entropy, egal-jaccard, egal-bert, density-jaccard, density-bert, LC, "
    "MNLP_confidence, entry_MNLP_confidence, or your own module:function. A+B mixes them."
)
StrategyName = Annotated[str | None, typer.Option(metavar="S", help=STRATEGY_HELP)]
ForecasterName = Annotated[str | None, typer.Option(metavar="F", help="ewaf (the default), paper, exp3 or exp4.")]
Encoder = Annotated[str | None, typer.Option(help="A Hugging Face name or folder. Else SPANLOOP_ENCODER.")]
Terms = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Known terms: a CSV of term and label, or a folder of LABEL.txt.")
]
StartModel = Annotated[
    str | None, typer.Option(metavar="NAME", help="A token-classification model to start from: a name or a folder.")
]
LabelMap = Annotated[str | None, typer.Option(metavar="A=B,C=D", help="Your labels for those of the terms or model.")]


def split_labels(labels: str) -> list[str]:
    return [label.strip() for label in re.split("[,;，、]", labels) if label.strip()]


def read_settings(**overrides: Any) -> Settings:
    from spanloop.launch.logins import with_local_studio
    from spanloop.settings import Settings

    return with_local_studio(Settings.read(**overrides))


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)
    sys.stdout.flush()


def say(message: str) -> None:
    typer.echo(message, err=True)
