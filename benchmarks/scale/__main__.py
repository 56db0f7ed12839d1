"""python -m benchmarks.scale CORPORA_FOLDER [--only PART]..."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.labelling.corpora import SENTENCES, TUNED_ON, sentences
from benchmarks.scale import live, stored
from benchmarks.services import Postgres, Redis
from benchmarks.stack import Site

LIVE = {"tasks": live.tasks, "workers": live.workers, "projects": live.projects, "team": live.team}


def main(
    corpora: Path,
    only: Annotated[list[str] | None, typer.Option(help=f"Repeat it, for some of: store, {', '.join(LIVE)}.")] = None,
) -> None:
    texts = [sentences(corpora / file)[:SENTENCES] for file in TUNED_ON.values()]
    parts = only or ["store", *LIVE]
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        services = running.enter_context(Postgres()), running.enter_context(Redis())
        if "store" in parts:
            stored.compare(folder, texts[0], services[0])
        if wanted := [LIVE[part] for part in parts if part != "store"]:
            site = running.enter_context(Site(folder, services))
            for measure in wanted:
                measure(site, texts)


if __name__ == "__main__":
    typer.run(main)
