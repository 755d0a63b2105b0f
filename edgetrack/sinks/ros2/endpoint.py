"""The URL ros2:/NAMESPACE."""

from collections.abc import Iterator
from dataclasses import dataclass

from edgetrack.sinks.endpoint import Credentials, Endpoint, SinkContext
from edgetrack.sinks.sink import Sink
from edgetrack.sources.ros2.node import check_ros_packages, parse_ros_name


@dataclass(frozen=True)
class Ros2Endpoint(Endpoint):
    """The topics under `namespace`."""

    namespace: str

    def __str__(self) -> str:
        return f"ros2:{self.namespace}"

    @classmethod
    def parse(cls, url: str) -> "Ros2Endpoint":
        return cls(parse_ros_name(url))

    def open(self, context: SinkContext, *, sends: bool, controls: bool) -> Iterator[Sink]:
        check_ros_packages()
        from edgetrack.sinks.ros2.sink import Ros2Sink

        yield Ros2Sink(self.namespace, context, sends_results=sends, accepts_commands=controls)

    def check_credentials(self, credentials: Credentials) -> None:
        """As with a missing credential file, a run cannot start without ROS."""
        check_ros_packages()
