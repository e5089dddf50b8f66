"""Who may ask. Someone at this machine needs nothing. Anyone else needs the token, and is a guest."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 28 * 1024**2  # the largest picture, in base64
COOKIE = "reelmill_token"
PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-original-", "cf-connecting-ip", "true-client-ip")
HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


def is_loopback(host: str | None) -> bool:
    try:
        return (host or "").lower() == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str, on_loopback: bool) -> None:
        self._app, self._token, self._on_loopback = app, token, on_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
                MutableHeaders(scope=message).setdefault("cache-control", "private, no-cache")
            await send(message)

        await (self._answer(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        headers, in_url = request.headers, request.query_params.get("token", "")
        proxied = any(name.startswith(PROXY_HEADERS) for name in headers)
        direct = self._on_loopback and not proxied and is_loopback(request.client and request.client.host)
        request.state.guest = not (direct and is_loopback(_host_name(headers.get("host", ""))))
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        offered = (in_url, request.cookies.get(COOKIE, ""), bearer if scheme.lower() == "bearer" else "")
        if request.state.guest and not any(secrets.compare_digest(t.encode(), self._token.encode()) for t in offered):
            if direct:  # a web page can point its own name at 127.0.0.1
                return _refusal(
                    403, "the Host header names another server; open the page as localhost, or give the token"
                )
            return _refusal(401, "this needs the token that `reelmill serve` printed; add ?token=... to the address")
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if request.url.path.startswith("/api/") and foreign:
            return _refusal(403, "another site's page may not use this server")
        if request.method == "POST" and not headers.get("content-length", "").isdecimal():
            return _refusal(411, "the request does not say how long it is; send Content-Length")
        if request.method == "POST" and int(headers["content-length"]) > MAX_BODY_BYTES:
            return _refusal(413, f"the request passes the limit of {MAX_BODY_BYTES >> 20} MiB; send a smaller picture")
        if (
            request.state.guest
            and request.url.path == "/"
            and secrets.compare_digest(in_url.encode(), self._token.encode())
        ):
            # The token moves to a cookie, so that an address that is shared does not carry it.
            response = RedirectResponse(f"./?{request.url.remove_query_params('token').query}", 303)
            response.set_cookie(COOKIE, self._token, httponly=True, secure=headers.get("x-forwarded-proto") == "https")
            return response
        return None


def _host_name(host: str) -> str | None:
    try:
        return None if "@" in host or "/" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status, {"www-authenticate": "Bearer"} if status == 401 else None)
