"""python -m benchmarks.labelling CORPORA_FOLDER --out DIR

Each result is a file in DIR, and is not made again. Delete those of the systems that have changed.
"""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import joblib
import torch
import typer

from benchmarks.labelling import report, runs, speed
from benchmarks.labelling.corpora import HELD_OUT, SENTENCES, SLOW_RIVALS_ON, TUNED_ON, sentences
from spanloop import Settings
from spanloop.taggers.features import shared_featurizer

PARTS = *runs.SYSTEMS, "speed"


def main(
    corpora: Path,
    out: Annotated[Path, typer.Option()],
    only: Annotated[list[str] | None, typer.Option(help=f"Repeat it, for some of: {', '.join(PARTS)}.")] = None,
    seeds: int = 3,
) -> None:
    if unknown := set(only or ()) - set(PARTS):
        raise typer.BadParameter(f"{min(unknown)!r} is none of {', '.join(PARTS)}.")
    out.mkdir(parents=True, exist_ok=True)
    files, parts = {name: corpora / file for name, file in (TUNED_ON | HELD_OUT).items()}, only or PARTS
    jobs = [
        (system, files[corpus], seed, result)
        for seed in range(seeds)
        for system in parts
        if system != "speed"
        for corpus in runs.SYSTEMS[system].corpora
        if (seed == 0 or system != "all")  # that fit draws nothing at random
        and not (result := out / f"{system}.{corpus}.{seed}.json").exists()
    ]
    for file in {file for _, file, _, _ in jobs}:
        for _ in shared_featurizer(Settings()).prepare(gold.text for gold in sentences(file)[:SENTENCES]):
            pass
    processes = 1 if torch.cuda.is_available() else -1
    joblib.Parallel(processes, batch_size=1, verbose=1)(joblib.delayed(_run)(*job) for job in jobs)
    for corpus in SLOW_RIVALS_ON if "speed" in parts else ():
        if not (result := out / f"speed-{corpus}.json").exists():
            with tempfile.TemporaryDirectory() as scratch:
                result.write_text(json.dumps(speed.measure(files[corpus], Path(scratch))))
    print(report.describe(out))
    report.draw(out)


def _run(system: str, corpus: Path, seed: int, result: Path) -> None:
    result.write_text(json.dumps(runs.run(system, corpus, seed)))


if __name__ == "__main__":
    typer.run(main)
