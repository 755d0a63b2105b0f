"""Distinguishes a video file at an HTTP URL from a live stream, and downloads the file.

A local copy is seekable even if the server ignores range requests, and loses no frames.
"""

import shutil
import string
import tempfile
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from http.client import HTTPException, HTTPResponse
from typing import IO
from urllib.parse import quote, unquote, urlsplit

import av

from edgetrack.sources.network import CameraLocation, has_declared_duration, open_network_input
from edgetrack.sources.tls import verify_server
from edgetrack.utils.log import format_error, log

_PROBE_TIMEOUT_SECONDS = 2.5
_DOWNLOAD_TIMEOUT_SECONDS = 30.0
_CHUNK_BYTES = 1 << 20
_RESERVED_DISK_BYTES = 64_000_000
_MIN_LOGGED_BYTES = 50_000_000


def download_if_file(
    location: CameraLocation, is_cancelled: Callable[[], bool]
) -> IO[bytes] | None:
    """Returns an unnamed temporary copy, or None if the URL is a live stream or is unreachable.

    Raises OSError if the download fails, and KeyboardInterrupt once `is_cancelled` returns True.
    """
    if not _is_file(location):
        return None
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        try:
            with _open_url(location, _DOWNLOAD_TIMEOUT_SECONDS) as response:
                _copy_body(response, file, is_cancelled)
        except (OSError, HTTPException) as error:
            raise OSError(f"{location.url}: the download failed: {format_error(error)}") from None
        stack.pop_all()
        return file


def _is_file(location: CameraLocation) -> bool:
    try:
        with _open_url(location, _PROBE_TIMEOUT_SECONDS) as response:
            # A snapshot URL is polled as a camera, and an HLS playlist holds no video itself.
            if response.headers.get_content_maintype() in ("multipart", "image"):
                return False
            if response.length is not None:
                return not response.read(8).startswith((b"#EXTM3U", b"\xff\xd8"))
        with open_network_input(location, _PROBE_TIMEOUT_SECONDS) as container:
            return has_declared_duration(container)
    except (OSError, HTTPException, ValueError, av.FFmpegError):
        return False  # The live reader reports the cause, and retries.


def _open_url(location: CameraLocation, timeout_seconds: float) -> HTTPResponse:
    parts = urlsplit(location.url)
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if parts.username:
        username, password = unquote(parts.username), unquote(parts.password or "")
        passwords.add_password(None, f"{url.scheme}://{url.netloc}", username, password)
    handlers: list[urllib.request.BaseHandler] = [
        urllib.request.HTTPDigestAuthHandler(passwords),
        urllib.request.HTTPBasicAuthHandler(passwords),
    ]
    if url.scheme == "https":
        context = verify_server(location.address, location.ca_file, timeout_seconds).context
        handlers.append(urllib.request.HTTPSHandler(context=context))
    response: HTTPResponse = urllib.request.build_opener(*handlers).open(
        quote(url.geturl(), safe=string.punctuation), timeout=timeout_seconds
    )
    return response


def _copy_body(response: HTTPResponse, file: IO[bytes], is_cancelled: Callable[[], bool]) -> None:
    directory, expected_bytes = tempfile.gettempdir(), response.length or 0
    available_bytes = shutil.disk_usage(directory).free - _RESERVED_DISK_BYTES
    if _MIN_LOGGED_BYTES <= expected_bytes <= available_bytes:
        log.info("downloading %.0f MB to %s", expected_bytes / 1e6, directory)
    while chunk := response.read1(_CHUNK_BYTES):
        if is_cancelled():
            raise KeyboardInterrupt
        if max(expected_bytes, file.tell() + len(chunk)) > available_bytes:
            raise OSError(f"{directory} has too little free space: set TMPDIR to another directory")
        file.write(chunk)
    if file.tell() < expected_bytes:
        raise OSError(f"the server sent only {file.tell()} of {expected_bytes} bytes")
    file.flush()
