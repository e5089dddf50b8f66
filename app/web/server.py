"""The FastAPI application, and serving it."""

import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from reelmill.data_catalog.captions import CaptionFile
from reelmill.data_catalog.errors import InputError, SurroundingsError
from reelmill.data_catalog.metadata import PREFIX, closest_field, fields_of, find_field, read_metadata
from reelmill.data_catalog.section import one_or_more
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.validation import in_plain_words
from reelmill.models.encoders.contract import ModelError
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.metadata_index import BUILT_IN
from reelmill.tasks.search.query import Query
from reelmill.tasks.study.scenes import described_scenes
from reelmill.tasks.study.task_registry import TaskRegistry
from reelmill.web import (
    basket_routes,
    media_routes,
    monitoring_routes,
    player_routes,
    search_routes,
    status_routes,
    task_routes,
)
from reelmill.web.access_token import choose_token
from reelmill.web.guard import Access, Guard, is_loopback
from reelmill.web.site import Site

ROUTES = search_routes, status_routes, player_routes, media_routes, basket_routes, task_routes, monitoring_routes


def create_app(site: Site, access: Access) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its pages of documentation come from a CDN
    app.state.site = site
    app.add_middleware(Guard, access=access)
    for routes in ROUTES:
        app.include_router(routes.router)
    for kind in (InputError, ModelError, SurroundingsError, OSError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explained)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True, follow_symlink=True))
    return app


def serve(
    store: Store,
    *,
    host: str,
    port: int,
    token: str | None,
    no_token: bool,
    hide_paths: bool,
    fields: str | Sequence[str] | None,
    tasks: str | None,
    log_searches: bool,
    ready: Callable[[dict[str, str]], None],
) -> None:
    captions = CaptionFile(tasks) if tasks else None
    site = Site(store, TaskRegistry(store, captions, log_searches=log_searches), _shown_fields(store, fields))
    if captions:
        described_scenes(site.corpus(), captions)
    required = choose_token(token, no_token=no_token)
    with _listen(host, port, only_loopback=no_token) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        shown = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
        app = create_app(site, Access(required, is_loopback(address), hide_paths))
        for warm_up in (site.corpus().read_ahead, lambda: _first_query(site)):
            threading.Thread(target=warm_up, daemon=True).start()
        # The link is printed, and may end in a log. Whoever gave a token knows it already.
        link = f"http://{shown}:{port}/" + (f"?token={required}" if required and not token else "")
        told = {"url": link, "token": required} if required else {"url": link}
        if fields is None and (hide_paths or not is_loopback(address)) and site.corpus().metadata.names:
            told["note"] = "Guests see no metadata. Choose the fields that they may see with --fields."
        ready(told)
        # An access log would hold every query and the token. The guard itself reads a proxy's headers.
        config = uvicorn.Config(
            app,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _shown_fields(store: Store, given: str | Sequence[str] | None) -> list[str] | None:
    """A name may be one that a later file will bring, so only one that looks mistyped is refused."""
    if given is None:
        return None
    known = [*fields_of(read_metadata(store)), *BUILT_IN]
    patterns = []
    for text in one_or_more(given):
        for name in [text] if find_field(text, known) else filter(str.strip, text.split(",")):
            if "*" in name:
                patterns.append(name)
            elif found := find_field(name, known):
                patterns.append(found)
            elif close := find_field(PREFIX + name, known) or closest_field(name, known, 0.8):
                raise InputError(f"--fields: there is no field {name.strip()}; did you mean {close}?")
            else:
                patterns.append(name)
    return patterns


def _listen(host: str, port: int, *, only_loopback: bool) -> socket.socket:
    if only_loopback and not is_loopback(host):
        raise InputError(f"--no-token would open every video to whoever reaches {host}; leave out it or --host")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port} ({error}); choose another --port or --host") from error


def _first_query(site: Site) -> None:
    with suppress(Exception):  # a real query will meet the same error, and report it
        Engine(site.corpus()).search(Query(q="a person", per_shot=1))


def _explained(request: Request, error: Exception) -> JSONResponse:
    status = 400 if isinstance(error, InputError) else 503
    message = str(error)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status = 400
        key = next(part for part in reversed(first["loc"]) if isinstance(part, str))
        message = f"`{key}`: {in_plain_words(first)}"
    if request.state.guest:
        known = request.app.state.site.without_locations(message)
        message = known if status == 400 else "the server cannot read its catalog or its model; tell its operator"
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)
