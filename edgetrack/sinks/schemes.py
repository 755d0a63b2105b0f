"""The registry of URL schemes that `run`, `listen` and `command` share."""

import importlib
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from edgetrack.sinks.endpoint import Endpoint
from edgetrack.utils.addresses import validate_url_scheme


class Scheme(NamedTuple):
    """A URL scheme's syntax, for error messages, and its `Endpoint` subclass."""

    syntax: str
    class_path: str  # MODULE:CLASS, imported when a URL first needs it.


# In priority order: each result goes to the sinks in this order.
SCHEMES = {
    "udp": Scheme("udp://HOST:PORT", "edgetrack.sinks.udp:UdpEndpoint"),
    "serial": Scheme("serial:///dev/PORT?baud=N", "edgetrack.sinks.serial_sink:SerialEndpoint"),
    "mqtt": Scheme("mqtt://HOST:PORT/PREFIX", "edgetrack.sinks.mqtt.endpoint:MqttEndpoint"),
    "mqtts": Scheme("mqtts://HOST:PORT/PREFIX", "edgetrack.sinks.mqtt.endpoint:MqttEndpoint"),
    "ros2": Scheme("ros2:/NAMESPACE", "edgetrack.sinks.ros2.endpoint:Ros2Endpoint"),
}


def parse_endpoint(url: str) -> Endpoint:
    """Parse `url`. Raises ValueError, with the expected syntax, if it is invalid."""
    with validate_url_scheme(
        url, {name: scheme.syntax for name, scheme in SCHEMES.items()}
    ) as name:
        module, _, class_name = SCHEMES[name].class_path.partition(":")
        endpoint_class: type[Endpoint] = getattr(importlib.import_module(module), class_name)
        return endpoint_class.parse(url)


def parse_endpoints(urls: Iterable[str]) -> list[Endpoint]:
    """Parse `urls`, and return the distinct endpoints in priority order."""
    schemes = {parse_endpoint(url): urlsplit(url).scheme for url in urls}
    return sorted(schemes, key=lambda endpoint: list(SCHEMES).index(schemes[endpoint]))
