"""The stream's address and format. This module imports no encoder."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from edgetrack.utils.addresses import (
    Address,
    UrlError,
    get_reachable_host,
    parse_address,
    parse_bare_address,
    validate_url_scheme,
)
from edgetrack.utils.secrets import read_secret, register_url_passwords
from edgetrack.video.sizes import compute_encodable_size

_DEFAULT_MAX_SIZE = 1280
_RTSP_PORT = 8554
_DEFAULT_USER = "edgetrack"
_URL_FORMATS = {"rtsp": "rtsp://HOST:PORT/PATH", "rtp": "rtp://HOST:PORT"}


class StreamSettings(NamedTuple):
    address: Address
    path: str = ""
    user: str = ""
    password: str = ""
    size: tuple[int, int] | None = None
    bit_rate: int = 2_000_000
    overlay: bool = True

    @classmethod
    def parse(cls, url: str) -> "StreamSettings":
        register_url_passwords(url)
        with validate_url_scheme(url, _URL_FORMATS) as scheme:
            if scheme == "rtp":
                return cls(parse_bare_address(url))
            parts = urlsplit(url)
            path = parts.path.rstrip("/")
            if not re.fullmatch(r"(/[\w.~-]+)+", path, re.ASCII) or parts.query or len(path) > 80:
                raise UrlError("it needs a path of up to 80 letters, digits and . _ ~ - /")
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            return cls(parse_address(url, _RTSP_PORT), path, user, password)

    @property
    def is_server(self) -> bool:
        return self.address.scheme == "rtsp"

    def read_credentials(self, password_file: str | None) -> tuple[str, str] | None:
        """Return the user and password that clients must give, if any."""
        if not self.is_server:
            return None
        password = self.password or read_secret("EDGETRACK_STREAM_PASSWORD", password_file)
        if self.user and not password:
            raise ValueError(
                f"the stream's user, {self.user}, needs a password: "
                "set EDGETRACK_STREAM_PASSWORD or --stream-password-file"
            )
        return (self.user or _DEFAULT_USER, password) if password else None

    def get_output_size(self, frame_size: tuple[int, int]) -> tuple[int, int]:
        return self.size or compute_encodable_size(frame_size, _DEFAULT_MAX_SIZE)

    def get_uri(self, local_host: str | None, credentials: tuple[str, str] | None = None) -> str:
        """Return the RTSP URL to announce, with any `credentials`, or the RTP destination port.

        `local_host` replaces a wildcard address.
        """
        if not self.is_server:
            return str(self.address.port)
        host = get_reachable_host(self.address.host, local_host)
        uri = f"{self.address._replace(host=host)}{self.path}"
        if credentials is None:
            return uri
        user, password = (quote(text, safe="") for text in credentials)
        return uri.replace("://", f"://{user}:{password}@", 1)
