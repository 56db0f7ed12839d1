"""The `simulate` command."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

import typer

from spanloop.cli.options import (
    STRATEGY_HELP,
    Encoder,
    FeatureSet,
    File,
    ForecasterName,
    LabelMap,
    Preset,
    StartModel,
    TaggerName,
    Terms,
    read_settings,
    say,
)
from spanloop.cli.progress import progress
from spanloop.cli.reading import reads_files
from spanloop.formats.options import ReadOptions

_FOLDER = Path("simulation")


def _count(help_text: str, most: int | None = None) -> typer.models.OptionInfo:
    return typer.Option(min=1, max=most, metavar="N", help=help_text)


@reads_files
def simulate(
    file: File,
    preset: Preset = None,
    tagger: TaggerName = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(metavar="S", help=f"{STRATEGY_HELP} S@F names a forecaster too. Repeat it; else mix and random."),
    ] = None,
    forecaster: ForecasterName = None,
    pool: Annotated[int | None, _count("Texts to choose from: 2000, or the paper's 500.")] = None,
    test: Annotated[int | None, _count("Texts to score on: 800, or the paper's 1000.")] = None,
    batch: Annotated[int | None, _count("Texts a round: 10.", 1000)] = None,
    budget: Annotated[int | None, _count("Texts to label after the first 5: 250.")] = None,
    runs: Annotated[int | None, _count("Shuffles of the pool: 3, or the paper's 10.", 1000)] = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="For the splits and every other choice.")] = None,
    keep_all_tokens: Annotated[
        bool, typer.Option("--keep-all-tokens", help="Turn the paper preset's token filter off.")
    ] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Refit after each answer and pick a little ahead, as the backend does.")
    ] = False,
    fragments: Annotated[int | None, _count("Ask for a fragment of N words of each text that an expert picks.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", file_okay=False, help=f"For the plots and figures. Else ./{_FOLDER}; none with --json."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the curves as JSON, in place of the table.")] = False,
    features: FeatureSet = None,
    encoder: Encoder = None,
    terms: Terms = None,
    start_model: StartModel = None,
    label_map: LabelMap = None,
    *,
    reading: ReadOptions,
) -> None:
    """Replay the labelled FILE through the loop, and compare strategies."""
    from spanloop.formats.documents import read_documents
    from spanloop.simulation import experiment, table
    from spanloop.simulation.corpus import PROTOCOLS

    settings = read_settings(
        preset=preset,
        tagger=tagger,
        forecaster=forecaster,
        features=features,
        encoder=encoder,
        batch=batch,
        seed=seed,
        terms=terms,
        start_model=start_model,
        label_map=label_map,
    )
    sizes = {"pool": pool, "test": test, "budget": budget or settings.budget, "runs": runs, "fragment_words": fragments}
    protocol = dataclasses.replace(
        PROTOCOLS[settings.preset], live=live, **{name: size for name, size in sizes.items() if size}
    )
    documents = list(read_documents(file, reading))
    plan = experiment.plan(documents, strategy or [settings.strategy, "random"], settings, protocol, keep_all_tokens)
    if unlabelled := sum(document.spans is None for document in documents):
        say(f'{unlabelled:,} texts have no "spans" field, so they are left out as unlabelled.')
    del documents
    if folder := out or (None if as_json else _FOLDER):
        folder.mkdir(parents=True, exist_ok=True)  # to fail before the work, not after it
    with progress() as show:
        results = experiment.run(plan, show)
    figures = json.dumps(results.as_json())
    typer.echo(figures if as_json else table.describe(results))
    if folder:
        from spanloop.simulation import plots

        (folder / "results.json").write_text(figures + "\n", encoding="utf-8")
        (folder / "table.md").write_text(table.describe(results) + "\n", encoding="utf-8")
        plots.draw(results, folder)
        say(f"Wrote curves.png, weights.png, table.md and results.json to {folder}.")
