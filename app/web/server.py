"""The FastAPI application, and serving it."""

import re
import secrets
import socket
import threading
from collections.abc import Callable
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
from reelmill.data_catalog.store import Store
from reelmill.models.encoders.contract import ModelError
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query
from reelmill.tasks.study.scenes import described_scenes
from reelmill.tasks.study.task_registry import TaskRegistry
from reelmill.web import media_routes, search_routes, task_routes
from reelmill.web.guard import Guard, is_loopback
from reelmill.web.site import Site


def create_app(site: Site, token: str, *, on_loopback: bool) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its pages of documentation come from a CDN
    app.state.site = site
    app.add_middleware(Guard, token=token, on_loopback=on_loopback)
    for routes in (search_routes, media_routes, task_routes):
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
    tasks: str | None,
    log_searches: bool,
    ready: Callable[[dict[str, str]], None],
) -> None:
    if token is not None and not re.fullmatch(r"[A-Za-z0-9._~-]+", token):
        raise InputError("the token must be letters, digits, dots and hyphens; or give none, and one is made")
    captions, token = CaptionFile(tasks) if tasks else None, token or secrets.token_urlsafe(24)
    site = Site(store, TaskRegistry(store, captions, log_searches=log_searches))
    if captions:
        described_scenes(site.corpus(), captions)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port} ({error}); choose another --port or --host") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        shown = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
        app = create_app(site, token, on_loopback=is_loopback(address))
        for warm_up in (site.corpus().read_ahead, lambda: _first_query(site)):
            threading.Thread(target=warm_up, daemon=True).start()
        ready({"url": f"http://{shown}:{port}/" + ("" if is_loopback(address) else f"?token={token}"), "token": token})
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


def _first_query(site: Site) -> None:
    with suppress(Exception):  # a real query will meet the same error, and report it
        Engine(site.corpus()).search(Query(q="a person", per_shot=1))


def _explained(request: Request, error: Exception) -> JSONResponse:
    status, message = 400 if isinstance(error, InputError) else 503, str(error)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, message = 400, f"{first['loc'][-1]}: {first['msg']}"
    if request.state.guest:
        known = request.app.state.site.without_locations(message)
        message = known if status == 400 else "the server cannot read its catalog or its model; tell its operator"
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)
