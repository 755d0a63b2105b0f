"""Options for the result sinks, the recording, the command channels and their credentials."""

import os
from pathlib import PurePath
from typing import Annotated, ClassVar

import msgspec

from edgetrack.protocol.zones import MAX_ZONE_COUNT, Zone
from edgetrack.runtime.options.option import Option, Text
from edgetrack.sinks.endpoint import Credentials
from edgetrack.sinks.schemes import parse_endpoints
from edgetrack.utils.addresses import Address, is_url, require_secret_off_loopback
from edgetrack.utils.secrets import read_control_secret

_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mpg", ".mpeg", ".h264")


class OutputOptions(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True
):
    section: ClassVar[str] = "Outputs and commands"

    send: Annotated[
        tuple[Text, ...],
        Option(
            "Where results go: udp://HOST:PORT, mqtt[s]://HOST:PORT/PREFIX, "
            "serial:///dev/PORT?baud=N, ros2:/NAMESPACE, FILE.csv, another file for JSON Lines, "
            "or - for standard output.",
            "URL",
            default_text="-",
            is_path=True,
        ),
    ] = ()
    record: Annotated[Text | None, Option("Record the video.", "FILE.mp4", is_path=True)] = None
    overlay: Annotated[bool, Option("Draw the box and state on the recording.")] = True
    overwrite: Annotated[bool, Option("Replace output files that exist.")] = False
    control: Annotated[
        tuple[Text, ...], Option("Accept commands by UDP, MQTT or ROS 2.", "URL")
    ] = ()
    home_assistant: Annotated[
        bool, Option("Publish Home Assistant's discovery to the MQTT broker of --send.")
    ] = False
    zones: Annotated[tuple[Zone, ...], msgspec.Meta(max_length=MAX_ZONE_COUNT)] = ()
    secret_file: Annotated[
        Text | None,
        Option(
            "The secret for UDP commands and the preview.",
            "FILE",
            default_text="$EDGETRACK_SECRET",
            is_path=True,
        ),
    ] = None
    mqtt_password_file: Annotated[
        Text | None,
        Option(
            "The password for mqtt://USER@HOST.",
            "FILE",
            default_text="$EDGETRACK_MQTT_PASSWORD",
            is_path=True,
        ),
    ] = None
    mqtt_ca_file: Annotated[
        Text | None,
        Option(
            "The certificate authority that mqtts:// trusts.",
            "FILE",
            default_text="the system's",
            is_path=True,
        ),
    ] = None
    mqtt_cert_file: Annotated[
        Text | None, Option("A client certificate for mqtts://, as PEM.", "FILE", is_path=True)
    ] = None
    mqtt_key_file: Annotated[
        Text | None,
        Option(
            "The client certificate's private key.",
            "FILE",
            default_text="in the certificate's file",
            is_path=True,
        ),
    ] = None
    mqtt_client_id: Annotated[
        Text | None, Option("The MQTT client id.", "ID", default_text="random")
    ] = None

    def __post_init__(self) -> None:
        endpoints = parse_endpoints([*self.urls, *self.control])
        for endpoint in parse_endpoints(self.control):
            if not endpoint.accepts_commands:
                raise ValueError(f"control: {endpoint} carries results only")
        brokers = [url.split("/")[2] for url in map(str, endpoints) if url.startswith("mqtt")]
        if self.mqtt_client_id and len(set(brokers)) < len(brokers):
            raise ValueError("one client id allows one connection to a broker: use one MQTT URL")
        if self.home_assistant and not any(url.lower().startswith("mqtt") for url in self.urls):
            raise ValueError("home_assistant needs a broker: give --send mqtt://HOST/PREFIX")
        zone_names = [zone.name.casefold() for zone in self.zones]
        for zone in self.zones:
            if zone_names.count(zone.name.casefold()) > 1:
                raise ValueError(f"two zones have the name '{zone.name}'")
        for name in self.files:
            if PurePath(name).suffix.lower() in _VIDEO_SUFFIXES:
                raise ValueError(f"send writes results as text, not video: use --record for {name}")
        real_paths = [os.path.realpath(path) for path in self.output_paths]
        if len(set(real_paths)) < len(real_paths):
            raise ValueError("two outputs name the same file")

    @property
    def urls(self) -> list[str]:
        """The values of `send` that are URLs."""
        return list(filter(is_url, self.send))

    @property
    def files(self) -> list[str]:
        """The values of `send` that are files, without duplicates."""
        return [name for name in dict.fromkeys(self.send or ["-"]) if not is_url(name)]

    @property
    def output_paths(self) -> list[str]:
        """Every file that a run writes. Subclasses extend it."""
        return [*self.files, self.record] if self.record else self.files

    @property
    def credentials(self) -> Credentials:
        return Credentials(*(getattr(self, key) for key in Credentials._fields))

    @property
    def accepts_commands(self) -> bool:
        """Whether any command channel is configured. Subclasses extend it."""
        return bool(self.control)

    @property
    def listen_addresses(self) -> list[Address]:
        """The addresses on which the runner listens for commands. Subclasses extend it."""
        addresses = (endpoint.listen_address for endpoint in parse_endpoints(self.control))
        return [address for address in addresses if address is not None]

    def check_secret(self) -> None:
        """Raises ValueError if a required secret is missing. Subclasses extend it.

        This is separate from validation, since the result depends on the machine.
        """
        for address in self.listen_addresses:
            require_secret_off_loopback(address, read_control_secret(self.secret_file))
