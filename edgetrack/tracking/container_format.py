"""The versioned, checksummed container for weights and saved targets. Parsing it runs no code.

In order: an 8-byte magic number; the version and the header's length, as little-endian
32-bit words; a JSON header; the payload; and a CRC-32 of all preceding bytes.
"""

import json
import struct
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

_PREFIX = struct.Struct("<8sII")
_CHECKSUM = struct.Struct("<I")

Header = dict[str, Any]


class ContainerFormat(NamedTuple):
    """One file type. `name` appears in error messages."""

    name: str
    magic: bytes
    version: int
    limit: int  # bytes
    upgrades: tuple[Callable[[Header], Header], ...] = ()  # the last leads to `version`

    def pack(self, header: Header, payload: bytes) -> bytes:
        """Returns the file content for a JSON-serialisable `header` and a `payload`."""
        text = json.dumps(header).encode()
        body = _PREFIX.pack(self.magic, self.version, len(text)) + text + payload
        return body + _CHECKSUM.pack(zlib.crc32(body))

    def unpack(self, data: bytes) -> tuple[Header, bytes]:
        """Returns the header and the payload of `data`, or raises ValueError with the cause."""
        if not data.startswith(self.magic):
            raise ValueError(f"it is not an edgetrack {self.name}")
        if len(data) > self.limit:
            raise ValueError(f"it is over {self.limit >> 20} MiB, the limit for a {self.name}")
        body, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
        if len(body) < _PREFIX.size or checksum != _CHECKSUM.pack(zlib.crc32(body)):
            raise ValueError("it is damaged or truncated: its checksum does not match")
        _, version, header_length = _PREFIX.unpack_from(body)
        oldest_version = self.version - len(self.upgrades)
        if not oldest_version <= version <= self.version:
            hint = "upgrade edgetrack" if version > self.version else "create the file again"
            raise ValueError(
                f"it is a {self.name} of format {version}, and this edgetrack reads format "
                f"{self.version}: {hint}"
            )
        header = json.loads(body[_PREFIX.size : _PREFIX.size + header_length])
        if not isinstance(header, dict):
            raise ValueError("it is damaged: its header is not a JSON object")
        for upgrade in self.upgrades[version - oldest_version :]:
            header = upgrade(header)
        return header, body[_PREFIX.size + header_length :]
