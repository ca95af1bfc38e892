"""Listening, the pages' files, and errors as JSON."""

import asyncio
import ipaddress
import mimetypes
import os
import secrets
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from detect import __version__
from detect.core.errors import LesionError
from detect.web.guard import Guard, with_token

PAGES = Path(__file__).with_name("pages")
TOKEN_VARIABLE = "LESION_TOKEN"
_STALL_SECONDS = 20
_FREE_PORTS_TRIED = 20
_TURNS_TO_CONNECT = 5  # of the event loop, within which an accepted connection reaches uvicorn
# Over plain HTTP there are no service workers, so the browser's cache has to do. Browsers refresh
# scripts in the background, but not pages: an offline page must fetch itself again.
_OFFLINE_PAGE = {"cache-control": "private, max-age=2592000"}
_OFFLINE_FILES = {"cache-control": "private, max-age=0, stale-while-revalidate=2592000"}


class _PageFiles(StaticFiles):
    def __init__(self, headers: Mapping[str, str]) -> None:
        super().__init__(directory=PAGES)
        self._headers = headers

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(self._headers)
        return response


def new_app(title: str, page: str, description: str = "", *, offline: bool = False) -> FastAPI:
    """An app that serves `page`. With `offline`, a browser may open its copy while we're away."""
    # FastAPI's own pages of docs would load their scripts from a CDN.
    app = FastAPI(
        title=title, description=description, version=__version__, docs_url=None, redoc_url=None
    )
    # Windows' registry may say otherwise, and modules then don't load.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/pages", _PageFiles(_OFFLINE_FILES if offline else {}))
    headers = _OFFLINE_PAGE if offline else {}
    app.add_api_route(
        "/", lambda: FileResponse(PAGES / page, headers=headers), include_in_schema=False
    )
    app.add_exception_handler(
        LesionError, lambda _, error: JSONResponse({"detail": as_text(error)}, 422)
    )
    return app


def as_text(value: object) -> str:
    """A file's name may hold bytes that JSON can't carry."""
    return str(value).encode(errors="replace").decode()


async def limited_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"larger than the limit of {limit // 10**6} MB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_STALL_SECONDS) as deadline:
            async for part in request.stream():
                body += part
                if len(body) > limit:
                    raise too_large
                deadline.reschedule(asyncio.get_running_loop().time() + _STALL_SECONDS)
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "the upload stalled") from error
    return bytes(body)


class Server:
    """Holds its port from the start. Off loopback it has a token, which `link` carries."""

    def __init__(self, host: str, port: int | None, usual_port: int) -> None:
        self._socket = _listening(
            host, [port] if port is not None else range(usual_port, usual_port + _FREE_PORTS_TRIED)
        )
        address, self.port = self._socket.getsockname()[:2]
        parsed = ipaddress.ip_address(address)
        self.token = os.environ.get(TOKEN_VARIABLE) or (
            None if parsed.is_loopback else secrets.token_urlsafe(16)
        )
        address = _local_address() if parsed.is_unspecified else address
        self.address = f"[{address}]" if ":" in address else address
        self.link = with_token(f"http://{self.address}:{self.port}/", self.token)

    def print_link(self) -> None:
        """With a token also as a QR code, since nobody types that into a phone."""
        print(self.link, flush=True)
        if self.token:
            import segno

            segno.make_qr(self.link).terminal(compact=True)
            sys.stdout.flush()

    def run(self, app: FastAPI) -> None:
        """Until Ctrl-C."""
        with self._socket, suppress(KeyboardInterrupt):
            AppServer(Guard(app, self.address, self.token)).run([self._socket])


class AppServer(uvicorn.Server):
    """Uvicorn, with our settings."""

    def __init__(self, app: Guard) -> None:
        options = uvicorn.Config(
            app,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(options)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Uvicorn would not close a connection that it has only just accepted, yet wait for it."""
        for listener in self.servers:
            listener.close()
        for _ in range(_TURNS_TO_CONNECT):
            await asyncio.sleep(0)
        await super().shutdown(sockets)


def _listening(host: str, ports: list[int] | range) -> socket.socket:
    for port in ports:
        try:
            listening = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except (OSError, OverflowError) as error:
            reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
            continue
        # asyncio leaves Nagle's delay on for a socket made this way: 40 ms on every answer.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listening
    raise LesionError(f"can't listen on {host}, port {ports[0]} ({reason}); choose another `port`")


def _local_address() -> str:
    """This computer's address on its local network, from its own interfaces."""
    import psutil

    active = {name for name, state in psutil.net_if_stats().items() if state.isup}
    addresses = [
        entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET
        and name in active
        and not entry.address.startswith(("127.", "169.254."))
    ]
    # Home routers hand out 192.168, and containers' bridges take 172.
    return min(
        addresses,
        key=lambda address: (not address.startswith("192.168."), address.startswith("172.")),
        default="127.0.0.1",
    )
