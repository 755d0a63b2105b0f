"""Parses, resolves and binds network addresses."""

import fcntl
import ipaddress
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

# Also matches an incomplete URL, which must not be treated as a file name.
_URL = re.compile(
    r"[a-z][a-z0-9+.-]*://|(udp|mqtts?|rtsps?|http|srt|serial|ros2):|[\w.-]*:\d+$", re.IGNORECASE
)
_SIOCGIFADDR = 0x8915


class UrlError(ValueError):
    """The cause of an invalid URL, which `validate_url_scheme` puts into a full message."""


class Address(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


@contextmanager
def validate_url_scheme(url: str, forms: Mapping[str, str]) -> Iterator[str]:
    """Yields the URL's scheme. `forms` maps each allowed scheme to its syntax, for errors."""
    try:
        try:
            parts = urlsplit(url)
            _ = parts.port
        except ValueError:
            # urllib's message would quote the supposed port, which may be a password.
            raise UrlError("its host or port is malformed (a port is 1 to 65535)") from None
        if parts.scheme not in forms:
            cause = f"unknown scheme '{parts.scheme}'" if "://" in url else "it has no scheme"
            raise UrlError(cause)
        yield parts.scheme
    except UrlError as error:
        raise ValueError(f"bad URL {url}: {error}; write {' or '.join(forms.values())}") from None


def parse_address(url: str, default_port: int | None = None) -> Address:
    parts = urlsplit(url)
    port = default_port if parts.port is None else parts.port
    if not parts.hostname:
        raise UrlError("it has no host")
    if not port:
        raise UrlError("it has no port")
    return Address(parts.scheme, parts.hostname, port)


def parse_bare_address(url: str) -> Address:
    """As `parse_address`, but rejects a path, a query or a user name."""
    address, parts = parse_address(url), urlsplit(url)
    if parts.path.strip("/") or parts.query or parts.username:
        raise UrlError("it has more than a host and a port")
    return address


def resolve_address(address: Address) -> tuple[socket.AddressFamily, Any]:
    """Returns the family and socket address. IPv4 is preferred, so both ends of localhost match."""
    try:
        entries = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_DGRAM)
    except (socket.gaierror, UnicodeError) as error:
        raise OSError(f"{address}: cannot find the host: {error}") from None
    family, *_, socket_address = min(entries, key=lambda entry: entry[0] != socket.AF_INET)
    return family, socket_address


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def get_reachable_host(listen_host: str, local_host: str | None) -> str:
    """Returns a host at which peers can reach a socket bound to `listen_host`.

    `local_host` is the local address of an existing connection to them, if there is one.
    """
    wildcard_hosts = ("0.0.0.0", "::")
    if listen_host not in wildcard_hosts:
        return listen_host
    hosts = [local_host] if local_host else []
    with socket.socket(type=socket.SOCK_DGRAM) as query_socket:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # It has no address.
                interface_request = fcntl.ioctl(
                    query_socket, _SIOCGIFADDR, name.encode().ljust(40, b"\0")
                )
                hosts.append(socket.inet_ntoa(interface_request[20:24]))
    return next(
        (host for host in hosts if host not in wildcard_hosts and not is_loopback(host)),
        "127.0.0.1",
    )


def require_secret_off_loopback(address: Address, secret: str | None) -> None:
    if secret is None and not is_loopback(resolve_address(address)[1][0]):
        raise ValueError(
            f"{address} would accept commands from the network, so it needs a secret: "
            "set EDGETRACK_SECRET or --secret-file"
        )


def bind_socket(address: Address, socket_type: socket.SocketKind) -> socket.socket:
    family, socket_address = resolve_address(address)
    listener = socket.socket(family, socket_type)
    try:
        if socket_type == socket.SOCK_STREAM:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(socket_address)
    except OSError as error:
        listener.close()
        raise OSError(error.errno, f"cannot listen on {address}: {error.strerror}") from None
    return listener
