"""JSON Lines to a serial port."""

import re
import termios
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote, urlsplit

from edgetrack.sinks.endpoint import Endpoint, SinkContext
from edgetrack.sinks.latest_value_sink import LatestValueSink
from edgetrack.sinks.serial_port import (
    BAUD_RATES_BY_CODE,
    DEFAULT_BAUD,
    check_serial_port,
    open_serial_port,
)
from edgetrack.sinks.sink import Sink
from edgetrack.utils.addresses import UrlError

# 8 data bits, a start and a stop bit, and a margin for a receiver with a slower clock.
_BITS_PER_BYTE = 10.5
_MAX_TRANSMISSION_SECONDS = 0.1
_POLL_SECONDS = 0.002
_WRITE_TIMEOUT_SECONDS = 1.0


class SerialWriter:
    """A `LineWriter` for the port `device`. With `baud` None, the port keeps its baud rate."""

    def __init__(self, device: str, baud: int | None) -> None:
        self._port = open_serial_port(device, baud)
        self._seconds_per_byte = _BITS_PER_BYTE / self._port.baudrate
        self.max_line_bytes = _MAX_TRANSMISSION_SECONDS / self._seconds_per_byte

    def write_line(self, line: bytes) -> None:
        """Write `line`, and wait until it has been transmitted."""
        transmission_seconds = len(line) * self._seconds_per_byte
        end_time = time.monotonic() + transmission_seconds
        try:
            self._port.write_timeout = transmission_seconds + _WRITE_TIMEOUT_SECONDS
            self._port.write(line)
            # USB adapters and radios have buffers that `out_waiting` does not include.
            time.sleep(max(end_time - time.monotonic(), 0))
            while self._port.out_waiting:
                if time.monotonic() > end_time + _WRITE_TIMEOUT_SECONDS:
                    raise TimeoutError("Write timeout")
                time.sleep(_POLL_SECONDS)
        except (OSError, termios.error) as error:
            with suppress(OSError, termios.error):
                self._port.reset_output_buffer()
                self._port.write(b"\n")  # Terminates the partial line, so the next one parses.
            raise OSError(str(error)) from None

    def close(self) -> None:
        self._port.close()


@dataclass(frozen=True)
class SerialEndpoint(Endpoint):
    """A `serial:///dev/PORT?baud=N` URL."""

    device: str
    baud: int
    accepts_commands = False

    @classmethod
    def parse(cls, url: str) -> "SerialEndpoint":
        parts = urlsplit(url)
        if parts.netloc or not parts.path.startswith("/"):
            raise UrlError("the device's path follows serial://, with a slash of its own")
        if not (query := re.fullmatch(r"(?:baud=(\d{1,9}))?", parts.query)):
            raise UrlError("its only option is baud, an integer")
        if (baud := int(query[1] or DEFAULT_BAUD)) not in BAUD_RATES_BY_CODE.values():
            raise UrlError(f"{baud} is not a standard speed, such as 9600, 57600 or 921600")
        return cls(unquote(parts.path), baud)

    def __str__(self) -> str:
        return f"serial://{self.device}"

    def check(self, context: SinkContext) -> None:
        check_serial_port(self.device)

    def open(self, context: SinkContext, *, sends: bool, controls: bool) -> Iterator[Sink]:
        yield LatestValueSink(str(self), partial(SerialWriter, self.device, self.baud), context)
