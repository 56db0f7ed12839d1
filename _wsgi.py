"""Serves model.py. Run it as `python _wsgi.py [--host H] [--port P]`, or give `_wsgi:app` to a WSGI server."""

from model import SpanloopModel
from spanloop.server.app import create_app

if __name__ == "__main__":
    from spanloop.cli.main import serve_model

    serve_model(SpanloopModel)
else:
    app = create_app(SpanloopModel)
