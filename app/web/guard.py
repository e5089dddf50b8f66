"""Who may ask, and what they see. Everyone needs the token, because a plain proxy looks like a local user."""

import hashlib
import ipaddress
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import jinja2
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 28 * 1024**2  # the largest picture, in base64
COOKIE_LIFE_S = 30 * 86400
HEALTH_PATH = "/healthz"
PAGE_PATH = re.compile(r"/(index\.html)?|/reports/[0-9a-f-]+\.html")  # where a person gets a form for the token
PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-original-", "cf-connecting-ip", "true-client-ip")
HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "private, no-cache",
}
FORM = jinja2.Template(Path(__file__).with_name("token_form.html").read_text(), autoescape=True)
INLINE_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
)


def is_loopback(host: str | None) -> bool:
    try:
        return (host or "").lower() == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    token: str | None  # without one, only local users are let in
    on_loopback: bool
    hide_paths: bool = False  # even from local users


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        if PAGE_PATH.fullmatch(scope["path"]):  # people append ?token= to an address that has its ? already
            scope["query_string"] = scope["query_string"].replace(b"?token=", b"&token=")
        await (self._answer(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        headers = request.headers
        token = self._access.token
        direct = self._access.on_loopback and _is_direct(request)
        local = direct and is_loopback(_host_name(headers.get("host", "")))  # a site can point its name at 127.0.0.1
        request.state.guest = self._access.hide_paths or not local
        if request.scope["path"] == HEALTH_PATH and request.method in ("GET", "HEAD"):
            return None
        if token is None and not local:
            return _refusal(403, "with --no-token, this server answers only as localhost, and through no proxy")
        if token and not _offers(request, token):
            return _ask_for_token(request, 403 if direct and not local else 401)
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if request.url.path.startswith("/api/") and foreign:
            return _refusal(403, "another site's page may not use this server")
        if request.method == "POST" and not headers.get("content-length", "").isdecimal():
            return _refusal(411, "the request does not say how long it is; send Content-Length")
        if request.method == "POST" and int(headers["content-length"]) > MAX_BODY_BYTES:
            return _refusal(413, f"the request passes the limit of {MAX_BODY_BYTES >> 20} MiB; send a smaller picture")
        if token and PAGE_PATH.fullmatch(request.scope["path"]) and "token" in request.query_params:
            return _move_to_cookie(request, token)
        return None


def _is_direct(request: Request) -> bool:
    """As far as can be told. By default nginx adds no header, but it has long spoken HTTP/1.0."""
    proxied = request.scope["http_version"] == "1.0" or any(name.startswith(PROXY_HEADERS) for name in request.headers)
    return not proxied and is_loopback(request.client and request.client.host)


def _offers(request: Request, token: str) -> bool:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    offered = (
        request.query_params.get("token", ""),
        request.cookies.get(_cookie_name(token), ""),
        bearer if scheme.lower() == "bearer" else "",
    )
    return any(secrets.compare_digest(text.strip().encode(), token.encode()) for text in offered)


def _cookie_name(token: str) -> str:
    """Browsers keep cookies by host, whatever the port, so servers with different tokens need different names."""
    return f"reelmill_{hashlib.sha256(token.encode()).hexdigest()[:8]}"


def _move_to_cookie(request: Request, token: str) -> Response:
    """So that an address that is shared does not carry the token."""
    search = request.url.remove_query_params("token").query
    page = "./" + request.scope["path"].rpartition("/")[2].removeprefix("index.html")
    response = RedirectResponse(f"{page}?{search}" if search else page, 303)
    secure = request.headers.get("x-forwarded-proto") == "https"
    response.set_cookie(_cookie_name(token), token, max_age=COOKIE_LIFE_S, httponly=True, secure=secure)
    return response


def _ask_for_token(request: Request, status: int) -> Response:
    headers = {"www-authenticate": "Bearer"}
    if PAGE_PATH.fullmatch(request.scope["path"]) and "text/html" in request.headers.get("accept", ""):
        search = [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
        form = FORM.render(search=search, was_wrong="token" in request.query_params)
        return HTMLResponse(form, status, headers | {"content-security-policy": INLINE_POLICY})
    message = "this needs the token of `reelmill serve`; open the link that it printed, or send Authorization: Bearer"
    return JSONResponse({"error": message}, status, headers)


def _host_name(host: str) -> str | None:
    try:
        return None if "@" in host or "/" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
