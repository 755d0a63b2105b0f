"""A parsed transport URL, with the runner's side and the client's side of the transport."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.protocol.commands import Command, Reply
from edgetrack.protocol.zones import Zone
from edgetrack.sinks.sink import Sink
from edgetrack.utils.addresses import Address
from edgetrack.utils.output_file import OutputFile
from edgetrack.utils.threads import ThreadGroup


class Credentials(NamedTuple):
    """The credential options, under their config keys. Each transport reads the files it needs."""

    secret_file: str | None = None
    mqtt_password_file: str | None = None
    mqtt_ca_file: str | None = None
    mqtt_cert_file: str | None = None
    mqtt_key_file: str | None = None
    mqtt_client_id: str | None = None


class SinkContext(NamedTuple):
    """The dependencies and options that the runner passes to its sinks."""

    command_queue: CommandQueue
    workers: ThreadGroup
    credentials: Credentials
    source: str
    live: bool
    overwrite: bool
    zones: Sequence[Zone] = ()
    home_assistant: bool = False
    labels: Sequence[str] = ()
    rotate: int = 0  # The degrees by which frames were rotated clockwise.

    def create_output_file(self, path: str) -> OutputFile:
        """Create the file at `path`, subject to `overwrite`. It may not be the source."""
        return OutputFile(path, overwrite=self.overwrite, source=Path(self.source))


class Endpoint(ABC):
    """A validated URL. Subclasses are frozen dataclasses: equal ones are opened once."""

    accepts_commands: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def parse(cls, url: str) -> "Endpoint":
        """Parse `url` without opening anything. Raises UrlError if it is invalid."""

    @abstractmethod
    def open(self, context: SinkContext, *, sends: bool, controls: bool) -> Iterator[Sink]:
        """Yield the runner's sinks, for `--send` (`sends`), `--control` (`controls`) or both."""

    def check_credentials(self, credentials: Credentials) -> None:
        """Raise if a required file in `credentials` is unusable."""
        return

    def check(self, context: SinkContext) -> None:
        """Raise OSError if the destination is unavailable. Sends nothing."""
        return

    @property
    def listen_address(self) -> Address | None:
        """The address that the runner binds for commands. Off loopback it needs a secret."""
        return None

    def receive_results(self, credentials: Credentials) -> Iterator[bytes]:
        """Yield each result's JSON, for `edgetrack listen`."""
        raise ValueError(f"{self}: results cannot be read from there")

    def send_command(
        self, command: Command, credentials: Credentials, timeout: float
    ) -> Reply | None:
        """Send `command`, and return the reply, or None after `timeout` seconds."""
        raise ValueError(f"{self}: commands cannot be sent there")
