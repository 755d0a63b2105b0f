"""Encodes, signs and decodes packets, and resynchronises after corrupt bytes."""

import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgetrack.mavlink.dialect import Packet, mavlink
from edgetrack.utils.log import DeduplicatedErrorLog

# Other packets, which are most of an autopilot's traffic, are skipped without decoding.
_DECODED_IDS = frozenset(
    getattr(mavlink, f"MAVLINK_MSG_ID_{name}")
    for name in (
        *("HEARTBEAT", "COMMAND_LONG", "COMMAND_INT", "COMMAND_ACK", "AUTOPILOT_VERSION"),
        *("GIMBAL_MANAGER_INFORMATION", "GLOBAL_POSITION_INT", "GPS_RAW_INT"),
        *("ATTITUDE", "GIMBAL_DEVICE_ATTITUDE_STATUS", "PARAM_VALUE", "RC_CHANNELS"),
        *("GIMBAL_MANAGER_STATUS", "GIMBAL_MANAGER_SET_ATTITUDE", "GIMBAL_MANAGER_SET_PITCHYAW"),
    )
)
# The header of any MAVLink 2 packet, or of a decoded type's MAVLink 1 packet.
_HEADER = re.compile(
    rb"\xfd.[\x00\x01]\x00.{6}|\xfe.{4}[%s]" % re.escape(bytes(n for n in _DECODED_IDS if n < 256)),
    re.DOTALL,
)
_MAX_HEADER_BYTES, _CHECKSUM_BYTES, _SIGNATURE_BYTES = 10, 2, 13
_SIGNING_EPOCH, _SIGNING_TICKS_PER_SECOND = 1_420_070_400, 100_000


class Codec:
    """`name` labels log lines, `component` is the source id, and `key` enables signing."""

    def __init__(self, name: str, component: int, key: bytes | None) -> None:
        self._protocol: Any = mavlink.MAVLink(None, 1, component)
        self._signing = self._protocol.signing
        self._signing.secret_key, self._signing.sign_outgoing = key, key is not None
        self._lock = threading.Lock()  # Both directions advance the signing clock.
        self._signature_log = DeduplicatedErrorLog(name)
        self._buffer = b""
        self._sequence_numbers: Counter[int] = Counter()  # By source system id.

    def encode(self, packet: Packet, system: int) -> bytes:
        with self._lock:
            self._advance_signing_clock()
            self._protocol.srcSystem, self._protocol.seq = system, self._sequence_numbers[system]
            data = bytes(packet.pack(self._protocol))
            self._sequence_numbers[system] = (self._protocol.seq + 1) % 256
        return data

    def decode(self, data: bytes, *, is_complete: bool) -> Iterator[Packet]:
        """Yield the valid packets. Unless `is_complete`, a trailing partial one is buffered.

        pymavlink's own parser loses the valid packets that follow a spurious start marker.
        """
        data, self._buffer, offset = self._buffer + data, b"", 0
        while header := _HEADER.search(data, offset):
            start = header.start()
            is_version_2 = data[start] == mavlink.PROTOCOL_MARKER_V2
            is_signed = is_version_2 and data[start + 2]
            end = header.end() + data[start + 1] + _CHECKSUM_BYTES + is_signed * _SIGNATURE_BYTES
            offset = start + 1
            if end > len(data):
                if not is_complete:
                    self._buffer = data[start:]
                    return
            elif is_version_2 and int.from_bytes(header[0][7:], "little") not in _DECODED_IDS:
                if data[end : end + 1] in (b"", b"\xfd", b"\xfe"):
                    offset = end
            elif (packet := self._decode_packet(bytearray(data[start:end]))) is not None:
                offset = end
                yield packet
        if not is_complete:
            self._buffer = data[max(offset, len(data) - _MAX_HEADER_BYTES) :]

    def _decode_packet(self, data: bytearray) -> Packet | None:
        # pymavlink stores a sender's timestamp before it verifies the signature, so one invalid
        # packet could block that sender permanently.
        timestamps = dict(self._signing.stream_timestamps)
        try:
            with self._lock:
                self._advance_signing_clock()
                return self._protocol.decode(data)
        except mavlink.MAVError as error:
            self._signing.stream_timestamps = timestamps
            if "signature" in error.message:
                self._signature_log.log_error(
                    "ignoring packets that are unsigned, replayed or signed with another key"
                )
            return None

    def _advance_signing_clock(self) -> None:
        now = int((time.time() - _SIGNING_EPOCH) * _SIGNING_TICKS_PER_SECOND)
        self._signing.timestamp = max(self._signing.timestamp, now)
