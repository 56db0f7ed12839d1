"""Commands that run until they are stopped."""

from pathlib import Path
from typing import Annotated

import typer

from spanloop.cli.options import (
    ForecasterName,
    Labels,
    OptionalFile,
    Preset,
    Relabel,
    StrategyName,
    TaggerName,
    read_settings,
    say,
    split_labels,
)
from spanloop.cli.reading import reads_files
from spanloop.formats.options import ReadOptions

# `label-studio-ml start` passes these to _wsgi.py. Other users can read a command line, so they are not offered.
StockOption = Annotated[str | None, typer.Option(hidden=True)]


@reads_files
def start(
    file: OptionalFile = None,
    labels: Labels = "",
    relabel: Relabel = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Label Studio's port, if it is free.")] = 8080,
    backend_port: Annotated[int, typer.Option(min=0, max=65535, help="The backend's port, if it is free.")] = 9090,
    preset: Preset = None,
    tagger: TaggerName = None,
    strategy: StrategyName = None,
    forecaster: ForecasterName = None,
    *,
    reading: ReadOptions,
) -> None:
    """Run Label Studio, the backend and a project on FILE. Run again, it resumes."""
    from spanloop.launch import start as launch
    from spanloop.launch.new_project import ProjectPlan

    plan = ProjectPlan.read(file, reading, split_labels(labels), relabel)
    settings = read_settings(preset=preset, tagger=tagger, strategy=strategy, forecaster=forecaster)
    launch.start(settings, plan, (port, backend_port), say, typer.echo)


def serve(
    context: typer.Context,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs BASIC_AUTH_USER and BASIC_AUTH_PASS.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", "-p", min=1, max=65535)] = 9090,
    preset: Preset = None,
    tagger: TaggerName = None,
    strategy: StrategyName = None,
    forecaster: ForecasterName = None,
    basic_auth_user: StockOption = None,
    basic_auth_pass: StockOption = None,
    log_level: StockOption = None,
    model_dir: StockOption = None,
) -> None:
    """Run the backend alone."""
    from spanloop.server import serve as server

    settings = read_settings(
        preset=preset,
        tagger=tagger,
        strategy=strategy,
        forecaster=forecaster,
        basic_auth_user=basic_auth_user,
        basic_auth_pass=basic_auth_pass,
        log_level=log_level,
        model_dir=model_dir,
    )
    server.serve(settings, host, port, model_class=context.obj)


def worker(
    preset: Preset = None, tagger: TaggerName = None, strategy: StrategyName = None, forecaster: ForecasterName = None
) -> None:
    """Run an RQ worker, for a backend with SPANLOOP_REDIS_URL. Start as many as you like."""
    from spanloop.service.fleet.worker import run

    run(read_settings(preset=preset, tagger=tagger, strategy=strategy, forecaster=forecaster))


def logins(file: Path, workers: bool = False) -> None:
    """Generate the logins that docker-compose.yml's services share, unless FILE has them."""
    from spanloop.launch.logins import add_worker_logins, ensure_logins

    (add_worker_logins if workers else ensure_logins)(file)
