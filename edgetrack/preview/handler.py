"""The preview's HTTP endpoints: static files, frames, commands and a video's results."""

import json
import socket
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources
from itertools import chain, islice
from pathlib import PurePath
from typing import Any, Protocol
from urllib.parse import parse_qsl, quote

import msgspec

from edgetrack.preview.authentication import Authenticator
from edgetrack.preview.service import PreviewService, Query
from edgetrack.protocol.commands import MAX_COMMAND_BYTES, Reply
from edgetrack.protocol.csv_format import CSV_HEADER, format_csv_rows
from edgetrack.protocol.messages import encode
from edgetrack.protocol.video_results import VideoResults
from edgetrack.utils.addresses import Address, is_loopback

_CONTENT_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_STATIC_FILES = {
    "/" + file.name.removesuffix("page.html"): file
    for file in resources.files("edgetrack.preview").iterdir()
    if PurePath(file.name).suffix in _CONTENT_TYPES
}
_DOWNLOAD_TYPES = {"/results.csv": "text/csv", "/results.jsonl": "application/jsonl"}
_COMMON_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MIN_FRAME_INTERVAL_SECONDS = 0.05
_MAX_ENCODING_CPU_FRACTION = 1 / 3  # Of one core, for each connection.
_LINES_PER_CHUNK = 256


class Server(Protocol):
    """What a request handler needs from the server that accepted its connection."""

    address: Address
    authenticator: Authenticator | None
    service: PreviewService

    def mark_authenticated(self, connection: socket.socket) -> None:
        """Exempts `connection` from eviction."""


class RequestHandler(BaseHTTPRequestHandler):
    """Serves the requests of one connection."""

    protocol_version = "HTTP/1.1"
    timeout = 10
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, peer: tuple[str, int], server: Server) -> None:
        self._server = server
        self._next_frame_time = 0.0
        super().__init__(connection, peer, server)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: Any) -> None:
        """Disables the access log."""

    def do_GET(self) -> None:
        path, results = self.path.partition("?")[0], self._server.service.results
        if (file := _STATIC_FILES.get(path)) is not None:
            content_type = _CONTENT_TYPES[PurePath(file.name).suffix]
            self._send_response(HTTPStatus.OK, file.read_bytes(), f"{content_type}; charset=utf-8")
        elif path not in ("/frame", "/timeline", *_DOWNLOAD_TYPES):
            self._send_error(HTTPStatus.NOT_FOUND, "unknown path")
        elif not self._authorize_request(b""):
            return
        elif path == "/frame":
            self._send_frame()
        elif results is None:
            self._send_error(HTTPStatus.NOT_FOUND, "results are stored only for a recorded video")
        elif path == "/timeline":
            self._send_response(HTTPStatus.OK, encode(results.get_timeline()))
        else:
            self._send_results(results, path)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path.partition("?")[0] != "/command":
            self._send_error(HTTPStatus.NOT_FOUND, "unknown path")
        elif self.headers.get_content_type() != "application/json":
            # A browser sends this type across origins only after a CORS preflight.
            error = "Content-Type must be application/json"
            self._send_error(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, error)
        elif not (length.isdecimal() and len(length) < 9 and int(length) <= MAX_COMMAND_BYTES):
            error = f"Content-Length is required, and must be at most {MAX_COMMAND_BYTES}"
            self._send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, error)
        elif self._authorize_request(body := self.rfile.read(int(length))):
            self._execute_command(body)

    def _authorize_request(self, body: bytes) -> bool:
        """Returns False after sending an error response."""
        host, authenticator = self.headers.get("Host", ""), self._server.authenticator
        if self.headers.get("Origin", f"//{host}").partition("//")[2] != host:
            self._send_error(HTTPStatus.FORBIDDEN, "cross-origin requests are not allowed")
            return False
        if authenticator is None:
            # Prevents DNS rebinding: another site can resolve its own name to 127.0.0.1.
            name = (host if host.endswith("]") else host.rsplit(":", 1)[0]).strip("[]")
            if not (is_loopback(name) or name == self._server.address.host):
                self._send_error(HTTPStatus.FORBIDDEN, "open the preview as localhost")
                return False
        elif not authenticator.is_authorized(
            self.headers.get("Authorization", ""), self.path, body
        ):
            self._send_error(HTTPStatus.UNAUTHORIZED, "the credentials are missing or invalid")
            return False
        self._server.mark_authenticated(self.connection)
        return True

    def _parse_query(self) -> Query | None:
        """Returns None after sending an error response."""
        pairs = parse_qsl(self.path.partition("?")[2])
        fields = {key: text.split(",") if key == "region" else text for key, text in pairs}
        try:
            return msgspec.convert(fields, Query, strict=False)
        except msgspec.ValidationError as error:
            self._send_error(HTTPStatus.BAD_REQUEST, f"invalid query: {error}")
            return None

    def _send_frame(self) -> None:
        request_time = time.monotonic()
        if (query := self._parse_query()) is None:
            return
        time.sleep(max(0.0, self._next_frame_time - request_time))
        start_time = time.monotonic()
        if (response := self._server.service.get_frame(query, request_time)) is None:
            self._send_error(HTTPStatus.SERVICE_UNAVAILABLE, "there is no result yet")
            return
        self._next_frame_time = start_time + max(
            _MIN_FRAME_INTERVAL_SECONDS, response.encoding_seconds / _MAX_ENCODING_CPU_FRACTION
        )
        headers = {
            "X-Result": _escape_non_ascii(response.output.json),
            "X-Frame-Ms": f"{response.output.frame_ms:.2f}",
            "X-Frame-Metadata": quote(encode(response.metadata), safe='{}[]":,'),
        }
        self._send_response(HTTPStatus.OK, response.jpeg, "image/jpeg", headers)

    def _send_results(self, results: VideoResults, path: str) -> None:
        """If an edit interrupts the download, the connection closes before the last chunk."""
        suffix = PurePath(path).suffix
        file_name = quote((self._server.service.video_name or "results") + suffix, errors="replace")
        disposition = f"attachment; filename*=UTF-8''{file_name}"
        headers = {"Transfer-Encoding": "chunked", "Content-Disposition": disposition}
        self._send_headers(HTTPStatus.OK, _DOWNLOAD_TYPES[path], headers)
        messages, chunk = results.iterate_results(), None
        csv_lines = chain([CSV_HEADER], map(format_csv_rows, messages))
        lines = csv_lines if suffix == ".csv" else map(encode, messages)
        while chunk != b"":
            chunk = b"".join(line + b"\n" for line in islice(lines, _LINES_PER_CHUNK))
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _execute_command(self, payload: bytes) -> None:
        if (query := self._parse_query()) is None:
            return
        if (reply := self._server.service.execute_command(payload, query)) is None:
            self._send_error(HTTPStatus.SERVICE_UNAVAILABLE, "the runner did not reply in time")
        else:
            self._send_response(HTTPStatus.OK, encode(reply))

    def _send_error(self, status: HTTPStatus, error: str) -> None:
        # Closes the connection, so an unread body is not parsed as the next request.
        self._send_response(status, encode(Reply(False, error)), headers={"Connection": "close"})

    def _send_response(
        self,
        status: HTTPStatus,
        body: bytes,
        content_type: str = "application/json",
        headers: dict[str, str] | None = None,
    ) -> None:
        headers = {"Content-Length": str(len(body))} | (headers or {})
        self._send_headers(status, content_type, headers)
        self.wfile.write(body)

    def _send_headers(self, status: HTTPStatus, content_type: str, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in (_COMMON_HEADERS | {"Content-Type": content_type} | headers).items():
            self.send_header(name, value)
        if self._server.authenticator is not None:
            self.send_header("X-Nonce", self._server.authenticator.create_nonce())
        self.end_headers()


def _escape_non_ascii(json_text: bytes) -> str:
    """A header value must be ASCII, and a label need not be."""
    return json_text.decode() if json_text.isascii() else json.dumps(json.loads(json_text))
