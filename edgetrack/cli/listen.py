"""`edgetrack listen`."""

import sys
from contextlib import suppress
from itertools import islice

import click

from edgetrack.cli import options
from edgetrack.sinks.endpoint import Credentials, Endpoint

# Anyone can send to a UDP port: strip bytes that could control the terminal or forge a line.
_CONTROL_CHARACTERS = bytes([*range(32), 127])
_MQTT_KEYS = [key for key in Credentials._fields if key.startswith("mqtt_")]


@click.command("listen", params=options.create_credential_options(_MQTT_KEYS))
@click.argument("url", type=options.parse_endpoint_argument)
@click.option("--count", type=click.IntRange(1), metavar="N", help="Exit after N results.")
def command(url: Endpoint, count: int | None, **credentials: str | None) -> None:
    """Print the results that a runner sends to URL, as JSON Lines."""
    results = url.receive_results(Credentials(**credentials))
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", 0, closefd=False) as output:
        for payload in islice(results, count):
            output.write(payload.translate(None, _CONTROL_CHARACTERS) + b"\n")
