"""Who may talk to a server of ours."""

import secrets
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}
_COOKIE_SECONDS = 30 * 24 * 3600  # a phone forgets a session's cookies when it ends the browser
_NO_TOKEN_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Lesion Detect</title>
<h1>This link doesn't work</h1>
<p>Scan the QR code on the computer, or open the whole link that it printed.
Both change when the server is started again.</p>
<p>What you have done on this device is kept.</p>
</html>
"""


class Guard:
    """Without a `token`, only requests addressed to this computer pass, against DNS rebinding.

    With or without one, no request passes that another site's page made.
    """

    def __init__(self, app: ASGIApp, address: str, token: str | None) -> None:
        self.app, self.token = app, token
        self.local_names = {"localhost", "127.0.0.1", "[::1]", address}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("cache-control", "no-cache")
            await send(message)

        await (self._refusal(HTTPConnection(scope)) or self.app)(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "").lower()
        name = host if host.endswith("]") else host.rpartition(":")[0] or host
        if self.token is None and name not in self.local_names:
            return _error(403, "this server answers only requests addressed to localhost")
        is_link = path == "/" and headers.get("sec-fetch-mode") == "navigate"
        foreign = (
            headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
        )
        if foreign or headers.get("origin", f"://{host}").lower().partition("://")[2] != host:
            return _error(403, "requests from other sites are refused")
        if self.token is None or path == "/health":
            return None
        cookie = f"lesion-token-{request.scope['server'][1]}"  # cookies aren't kept apart by port
        if path == "/" and self._is_token(request.query_params.get("token")):
            response = RedirectResponse("/", 303)  # so that the token leaves the address bar
            response.set_cookie(cookie, self.token, _COOKIE_SECONDS, httponly=True, samesite="lax")
            return response
        offered = (
            request.cookies.get(cookie),
            headers.get("authorization", "").removeprefix("Bearer "),
        )
        if any(map(self._is_token, offered)):
            return None
        if "text/html" in headers.get("accept", ""):
            refusal: Response = HTMLResponse(_NO_TOKEN_PAGE, 401)
        else:
            refusal = _error(
                401, "open the link that the server printed, or send 'Authorization: Bearer TOKEN'"
            )
        refusal.headers["www-authenticate"] = "Bearer"
        return refusal

    def _is_token(self, offered: str | None) -> bool:
        return secrets.compare_digest((offered or "").encode(), (self.token or "").encode())


def with_token(link: str, token: str | None) -> str:
    return f"{link}?{urlencode({'token': token})}" if token else link


def _error(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)
