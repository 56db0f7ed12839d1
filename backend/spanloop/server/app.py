"""The four routes of a Label Studio ML backend, beside the dashboard and the metrics."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from flask import Flask, Response, jsonify, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from spanloop.errors import SpanloopError, describe
from spanloop.logs import start_logging
from spanloop.server.dashboard import dashboard
from spanloop.server.guard import check_caller
from spanloop.server.metrics import metrics
from spanloop.server.requests import MAX_BODY_BYTES, Predict, Setup, Webhook, json_body
from spanloop.service.backend import Backend, LiveProject
from spanloop.service.tables import Project
from spanloop.settings import Settings

logger = logging.getLogger(__name__)


class Model:
    """What stands between a route and a project. model.py's class takes its place, with the same three methods."""

    def __init__(self, project_id: str, label_config: str) -> None:
        pass

    def predict(self, tasks: Sequence[Mapping[str, Any]], *, project: LiveProject) -> list[Any]:
        return project.predict(tasks)

    def fit(self, tasks: Sequence[Any], *, event: str, data: Mapping[str, Any], project: LiveProject) -> None:
        project.notify(event, data)


def create_app(model_class: type | None = None, settings: Settings | None = None) -> Flask:
    """The WSGI application. Making it starts the job process."""
    settings = settings or Settings.read()
    credentials = settings.credentials
    start_logging(settings)
    backend = Backend(settings)
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.extensions["spanloop"] = backend
    app.register_blueprint(metrics(backend.store))  # first, so that it counts what the guard refuses
    app.before_request(lambda: check_caller(credentials))
    for kind in HTTPException, SpanloopError, ValidationError, OSError:
        app.register_error_handler(kind, _refuse)
    app.register_blueprint(dashboard(backend))

    @app.get("/health")
    def health() -> Response:
        return jsonify(status="UP")

    @app.post("/setup")
    def setup() -> Response:
        call = Setup.model_validate(json_body())
        return jsonify(model_version=backend.setup(*call.identity, call.label_config, call.extra_params))

    @app.post("/predict")
    def predict() -> Response:
        call = Predict.model_validate(body := json_body())
        project = backend.project(*call.identity, call.label_config)
        project.label_config = call.label_config  # the stored one may be a sync behind
        model = _make(model_class, project)
        return jsonify(results=model.predict(body["tasks"], project=LiveProject(backend, project)))

    @app.post("/webhook")
    def webhook() -> Response:
        call = Webhook.model_validate(body := json_body())
        created = call.project.created_at
        project = backend.store.find(call.project.id, int(created.timestamp()) if created else None)
        if not (project and project.active):
            return jsonify(status="ignored")
        model = _make(model_class, project)
        model.fit((), event=call.action, data=body, project=LiveProject(backend, project))
        return jsonify(status="ok")

    return app


def _make(model_class: type | None, project: Project) -> Model:
    try:
        return (model_class or Model)(project_id=str(project.studio_id), label_config=project.label_config)
    except (ValueError, KeyError) as error:  # label-studio-ml's class reads the config too, by rules of its own
        raise SpanloopError(f"label_config: the model class refused it ({error!r}).") from error


def _refuse(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.code or 500, str(error.description)
    elif isinstance(error, ValidationError):
        status, message = 400, f"{describe(error)}."
    else:
        passing = error.passing if isinstance(error, SpanloopError) else True
        status, message = 503 if passing else 400, str(error)
    logger.warning("Refused %s: %r", request.endpoint or "a request", message)
    response = jsonify(error=message)
    # Label Studio shows people the status line, but not the body.
    response.status = f"{status} {re.sub(r'[^ -~]', '?', message)[:400]}"
    if isinstance(error, HTTPException):
        response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response
