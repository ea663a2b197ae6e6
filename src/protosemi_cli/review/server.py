"""The local server. It answers only requests that carry its token, and that come from its own page."""

import errno
import logging
import os
import secrets
import socket
import webbrowser
from typing import Any, TypeVar
from urllib.parse import urlsplit

import flask
import waitress
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError
from werkzeug.exceptions import HTTPException

from protosemi_cli.errors import ProtosemiError, StateError
from protosemi_cli.progress import note
from protosemi_cli.report import thumbnails
from protosemi_cli.review.session import Session, Snapshot
from protosemi_cli.stages import reviewing
from protosemi_cli.stages.pipeline import execute
from protosemi_cli.stages.request import Request, finished_context

HOST, USUAL_PORT = "127.0.0.1", 8731
LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")  # With any port, since an SSH tunnel may end at another.
CARD_SIDE, FULL_SIDE = 448, 4096
MOST_CARDS, MOST_BYTES = 500, 4 * 2**20
Body = TypeVar("Body", bound=BaseModel)


def review(request: Request, port: int | None, opens_browser: bool) -> dict[str, Any]:
    """Serves until it is interrupted, and then brings the report up to date."""
    run = finished_context(request, "repartition").run
    with _listening(port) as listener:
        reviewing.secure(run)
        with Session(request) as session:
            token = secrets.token_urlsafe(24)
            logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A grid of pictures always queues.
            server = waitress.create_server(
                application(session, token), sockets=[listener], max_request_body_size=MOST_BYTES
            )
            address = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
            note(f"Review at {address}\nEach decision is saved as you make it. Press Ctrl-C to stop.")
            if opens_browser:
                webbrowser.open(address)
            server.run()  # It returns on Ctrl-C.
    try:
        return execute(request, ["report"])["report"]
    except StateError as error:
        raise StateError(f"The decisions are saved, but the report was not rewritten. {error}") from None


def application(session: Session, token: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    request = flask.request

    def snapshot_for(samples: object) -> Snapshot:
        if samples != (snapshot := session.snapshot).samples:
            flask.abort(409, "the run was retrained on other samples")
        return snapshot

    @app.before_request
    def admit() -> None:
        is_local = urlsplit(f"//{request.host}").hostname in LOCAL_NAMES
        is_own_page = request.origin in (None, f"http://{request.host}") and request.headers.get(
            "Sec-Fetch-Site", "none"
        ) in ("none", "same-origin")
        is_opened_by_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
        given = request.headers.get("X-Token") or request.args.get("token", "")
        if not (
            is_local and (is_own_page or is_opened_by_link) and secrets.compare_digest(given.encode(), token.encode())
        ):
            flask.abort(403, "use the address that protosemi review printed, with its token")

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers.update(
            {"Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
        )
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(ProtosemiError)
    def refuse(error: Exception) -> flask.Response:
        text, status = (error.description, error.code) if isinstance(error, HTTPException) else (str(error), 400)
        return flask.Response(text, status, mimetype="text/plain")

    @app.get("/")
    def page() -> str:
        return session.snapshot.html

    @app.get("/version")
    def version() -> dict[str, Any]:
        return {"version": session.snapshot.overview["version"], "problem": session.problem}

    @app.get("/overview")
    def overview() -> dict[str, Any]:
        return session.snapshot.overview

    @app.post("/cards")
    def cards() -> list[dict[str, Any]]:
        asked = _body(CardsWanted)
        found = snapshot_for(asked.samples).cards
        if any(key >= len(found.table) for key in asked.keys):
            flask.abort(404, "the run has no such sample")
        return found.of(asked.keys)

    @app.get("/picture/<int:key>")
    def picture(key: int) -> flask.Response:
        data, row = snapshot_for(request.args.get("samples")).cards.source_of(key)
        if not data or data.is_embedded or row >= len(data):
            flask.abort(404, "the run has no such picture")
        try:
            content = thumbnails.jpeg(data, row, FULL_SIDE if "full" in request.args else CARD_SIDE)
        except OSError:
            flask.abort(404, "the picture is gone")
        return flask.Response(content, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    @app.post("/decisions")
    def decisions() -> list[dict[str, str]]:
        return session.store(_body(DecisionsMade).entries)

    return app


class CardsWanted(BaseModel):
    samples: str
    keys: list[NonNegativeInt] = Field(max_length=MOST_CARDS)


class DecisionsMade(BaseModel):
    entries: list[dict[str, str]] = Field(min_length=1, max_length=MOST_CARDS)


def _body(kind: type[Body]) -> Body:
    try:
        return kind.model_validate_json(flask.request.get_data())
    except ValidationError as error:
        flask.abort(400, error.errors()[0]["msg"])


def _listening(port: int | None) -> socket.socket:
    """Without a port, the usual one, or any other if that is taken."""
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        cause = (
            "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({os.strerror(error.errno or 0)})"
        )
        raise ProtosemiError(f"Port {port} {cause}. Give another --port, or none for a free one.") from None
