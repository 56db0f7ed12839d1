"""Who may call the backend."""

import hmac
import re

from flask import request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from spanloop.settings import is_loopback

NEEDS_CREDENTIALS = "Set BASIC_AUTH_USER and BASIC_AUTH_PASS, and give Label Studio the same login."
# The name by which a container on Docker Desktop reaches the host's loopback.
_DOCKER_HOST = "host.docker.internal"


def check_caller(credentials: tuple[str, str] | None) -> None:
    if request.endpoint == "health":
        return
    # A browser sends a saved login along with what any other site's page asks for. Following a link is harmless.
    foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if foreign and (request.method, request.headers.get("Sec-Fetch-Dest")) != ("GET", "document"):
        raise Forbidden("Another site's page cannot call this backend. Open the dashboard itself.")
    if credentials:
        login = request.authorization
        given = f"{login.username}:{login.password}" if login and login.type == "basic" else ""
        if not hmac.compare_digest(given.encode(), ":".join(credentials).encode()):
            raise Unauthorized(
                "Authorization: the login is missing or wrong. Use the backend's BASIC_AUTH_USER and BASIC_AUTH_PASS.",
                www_authenticate=WWWAuthenticate("basic", {"realm": "Spanloop"}),
            )
        return
    # Another WSGI server may listen anywhere, and a web page can point a name of its own at loopback.
    host = re.sub(r":\d*$", "", request.host.lower())
    if not is_loopback(request.remote_addr or "") or not (is_loopback(host) or host == _DOCKER_HOST):
        raise Forbidden(f"Without credentials this backend answers only on localhost. {NEEDS_CREDENTIALS}")
