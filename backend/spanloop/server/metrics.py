"""Prometheus metrics: this process's requests, and what the database says of the projects and the workers."""

import time
from collections.abc import Callable, Iterator

from flask import Blueprint, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from spanloop.errors import Unavailable
from spanloop.service import history
from spanloop.service.leases import count_workers
from spanloop.service.store import Store
from spanloop.service.tables import Hint, Project

# Among them Label Studio's time limits: 1 s for a webhook, 3 for /setup and 100 for /predict.
_BUCKETS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 3, 10, 100


class _Stored(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            found = list(self._read())
        except Unavailable:
            found = []
        yield GaugeMetricFamily("spanloop_database_up", "Whether the database answered.", bool(found))
        yield from found

    def _read(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("spanloop_workers", "Workers that are running.", count_workers(self._store))
        projects = [project for project in self._store.projects().values() if project.active]
        with self._store.begin() as db:
            hints = dict(db.execute(select(Hint.project_id, func.count()).group_by(Hint.project_id)).all())
            queued = {one.id: sum(pick.written for pick in history.open_picks(db, one.id)) for one in projects}
        measures: list[tuple[str, str, Callable[[Project], float | None]]] = [
            ("fits_total", "Models published.", lambda one: one.fits),
            ("trained_tasks", "Tasks that the served model has learned.", lambda one: one.trained_on),
            ("queued_tasks", "Open tasks in Label Studio's queue.", lambda one: queued[one.id]),
            ("waiting_hints", "Webhooks that no worker has taken yet.", lambda one: hints.get(one.id, 0)),
            ("failing", "Whether the worker has an error that it has not got over.", lambda one: bool(one.error)),
            ("fit_seconds", "The last fit.", lambda one: one.fit_seconds),
            ("round_seconds", "The last choice of a batch.", lambda one: one.round_seconds),
            ("synced_timestamp_seconds", "All changes before it are known.", lambda one: one.synced_until),
        ]
        for name, meaning, read in measures:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"spanloop_project_{name}", meaning, labels=["project"])
            for project in projects:
                if (value := read(project)) is not None:
                    family.add_metric([str(project.studio_id)], value)
            yield family


def metrics(store: Store) -> Blueprint:
    routes, registry = Blueprint("metrics", __name__), CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Stored(store))
    seconds = Histogram(
        "spanloop_request_seconds", "Requests.", ["route", "status"], registry=registry, buckets=_BUCKETS
    )

    @routes.before_app_request
    def begin() -> None:
        g.began = time.monotonic()

    @routes.after_app_request
    def count(response: Response) -> Response:
        # The rule, since a stranger can make up any number of paths.
        seconds.labels(str(request.url_rule or "other"), response.status_code).observe(time.monotonic() - g.began)
        return response

    @routes.get("/metrics")
    def show() -> Response:
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    return routes
