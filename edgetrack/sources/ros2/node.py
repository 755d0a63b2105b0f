"""ROS names, and the node that the source and the sink each create."""

import os
import re
import sys
from typing import Any

from edgetrack.utils.addresses import UrlError
from edgetrack.utils.threads import POLL_SECONDS

_NAME = re.compile(r"(/[A-Za-z_]\w*)+", re.ASCII)
_MAX_NAME_LENGTH = 200  # ROS allows 245 characters, including the topics under a namespace.


def parse_ros_name(url: str) -> str:
    """Returns the absolute topic or namespace in `url`, which is ros2:/NAME, or raises UrlError."""
    name = "/" + url.partition(":")[2].strip("/")
    if len(name) > _MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise UrlError(
            f"a ROS name has up to {_MAX_NAME_LENGTH} letters, digits and underscores, in parts "
            "that are separated by / and do not start with a digit"
        )
    return name


def check_ros_packages() -> None:
    """Imports rclpy and the message packages. Raises OSError with the remedy if that fails."""
    try:
        import geometry_msgs.msg  # noqa: F401
        import rclpy.executors  # noqa: F401
        import sensor_msgs.msg  # noqa: F401
    except ImportError as error:
        if "ROS_DISTRO" not in os.environ:
            remedy = "run `source /opt/ros/DISTRO/setup.bash` first"
        else:
            remedy = (
                f"install edgetrack for the Python of ROS {os.environ['ROS_DISTRO']}, with "
                f"`/usr/bin/python3 -m venv --system-site-packages`; this is {sys.executable}"
            )
        cause = str(error).partition("\n")[0]
        raise OSError(f"ros2: needs your ROS 2 installation ({cause}): {remedy}") from None


class RosNode:
    """An rclpy node with its own context, so it installs no signal handler and no log file."""

    def __init__(self, name: str, namespace: str = "/") -> None:
        """Raises OSError if the middleware does not start."""
        check_ros_packages()
        from rclpy.context import Context
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.node import Node
        from rclpy.parameter import Parameter

        self._context = Context()
        try:
            self._context.init([], initialize_logging=False)
            self.node: Any = Node(
                name,
                namespace=namespace,
                context=self._context,
                enable_rosout=False,
                start_parameter_services=False,
                # Only standard types are used, and rclpy 9.1 can crash as it destroys this service.
                parameter_overrides=[Parameter("start_type_description_service", value=False)],
            )
        except RuntimeError as error:
            raise OSError(f"ros2: cannot create a node: {error}") from None
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)

    def spin_once(self, timeout_seconds: float = POLL_SECONDS) -> None:
        """Runs at most one subscription's callback, in this thread."""
        self._executor.spin_once(timeout_seconds)

    def close(self) -> None:
        """Leaves the ROS graph, and releases the middleware's shared memory."""
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()
        self._context.destroy()
