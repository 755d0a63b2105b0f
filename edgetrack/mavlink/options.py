"""The MAVLink options, and their validation. This module does not import pymavlink."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from edgetrack.sinks.serial_sink import SerialEndpoint
from edgetrack.utils.addresses import (
    Address,
    is_loopback,
    parse_bare_address,
    resolve_address,
    validate_url_scheme,
)
from edgetrack.utils.secrets import MIN_SECRET_LENGTH, read_secret

MavlinkAddress = Address | SerialEndpoint

MAX_URI_BYTES = 159
_URL_FORMATS = {
    "udpout": "udpout://HOST:PORT",
    "udpin": "udpin://HOST:PORT",
    "tcp": "tcp://HOST:PORT",
    "serial": "serial:///dev/PORT?baud=N",
}


class MavlinkOptions(NamedTuple):
    system: int | None  # None to take the autopilot's.
    component: int
    gimbal: bool
    gimbal_gain: float
    landing_target: bool
    pad_size: float | None  # In metres.
    follow_system: int | None  # The source id of FOLLOW_TARGET, or None to send none.
    rc_track_channel: int | None
    mount: str
    video_delay: float  # Seconds from a frame's capture until a selection on it arrives.
    camera_delay: float  # Seconds from the exposure to the frame's timestamp.
    stream_url: str | None  # The URL to announce, instead of the stream's own.
    stream_credentials: tuple[str, str] | None  # The user and password to announce with it.
    capture_path: str
    has_capture_overlay: bool


def parse_mavlink_address(url: str) -> MavlinkAddress:
    with validate_url_scheme(url, _URL_FORMATS) as scheme:
        return SerialEndpoint.parse(url) if scheme == "serial" else parse_bare_address(url)


def get_listen_address(address: MavlinkAddress) -> Address | None:
    return address if isinstance(address, Address) and address.scheme == "udpin" else None


def check_stream_url(url: str) -> None:
    with validate_url_scheme(url, {"rtsp": "rtsp://HOST:PORT/PATH"}):
        parts = urlsplit(url)
    if not parts.hostname or len(url.encode()) > MAX_URI_BYTES:
        raise ValueError(f"mavlink_stream_url needs a host, and at most {MAX_URI_BYTES} bytes")


def read_signing_key(address: MavlinkAddress, key_file: str | None) -> bytes | None:
    """Return the signing key. Raises ValueError if there is none and `address` needs one."""
    passphrase = read_secret("EDGETRACK_MAVLINK_KEY", key_file)
    if passphrase is None:
        if (listener := get_listen_address(address)) and not is_loopback(
            resolve_address(listener)[1][0]
        ):
            raise ValueError(
                f"{address} would accept commands from the network, so it needs signing: "
                "set EDGETRACK_MAVLINK_KEY or --mavlink-key-file"
            )
        return None
    if len(passphrase) < MIN_SECRET_LENGTH:
        raise ValueError(f"the MAVLink passphrase needs at least {MIN_SECRET_LENGTH} characters")
    if re.fullmatch(r"[0-9a-fA-F]{64}", passphrase):
        return bytes.fromhex(passphrase)
    import hashlib  # It loads OpenSSL, which is large.

    return hashlib.sha256(passphrase.encode()).digest()
