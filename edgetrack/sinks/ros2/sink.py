"""The ROS 2 node that publishes results and subscribes to commands. Importing it needs ROS."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point32, PointStamped, PolygonStamped, Vector3, Vector3Stamped
from rclpy.duration import Duration
from std_msgs.msg import Header, String

from edgetrack.protocol.command_queue import CommandChannel
from edgetrack.protocol.commands import Reply, Track
from edgetrack.protocol.messages import Status, encode
from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.json_commands import submit_json
from edgetrack.sinks.ros2 import geometry
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.sources.ros2.node import RosNode
from edgetrack.sources.ros2.timing import get_stamp_seconds
from edgetrack.utils.log import DeduplicatedErrorLog
from edgetrack.utils.threads import POLL_SECONDS, BoundedQueue

_RESULT_TOPICS = {
    "box": PolygonStamped,
    "offset": Vector3Stamped,
    "direction": Vector3Stamped,
    "result": String,
    "status": String,
}
_DEFAULT_FRAME_ID = "camera"
# Publishers are reliable, which both kinds of subscriber accept. A file's results come in a burst.
_LIVE_DEPTH, _FILE_DEPTH = 10, 1000
_MAX_QUEUE_LENGTH = 32
_DISCOVERY_SECONDS, _MATCHING_SECONDS = 4.0, 0.5
_LIVE_FLUSH_SECONDS, _FILE_FLUSH_SECONDS = 0.3, 5.0


class Ros2Sink(Sink):
    """Publishes results if `sends_results`, and subscribes to commands if `accepts_commands`."""

    def __init__(
        self, namespace: str, context: SinkContext, *, sends_results: bool, accepts_commands: bool
    ) -> None:
        self._ros = RosNode("tracker", namespace)
        self._sends_results, self._rotate = sends_results, context.rotate
        self._error_log = DeduplicatedErrorLog(f"ros2:{namespace}")
        self._stamps = geometry.StampIndex()
        self._channel = CommandChannel(context.command_queue)
        # A reliable publisher can block, so the frame loop only queues its messages.
        self._messages: BoundedQueue[tuple[str, Any]] = BoundedQueue(
            _MAX_QUEUE_LENGTH, lossless=not context.live, workers=context.workers
        )
        topics = dict(_RESULT_TOPICS) if sends_results else {}
        topics |= {"reply": String} if accepts_commands else {}
        depth = _LIVE_DEPTH if context.live else _FILE_DEPTH
        self._publishers = {
            topic: self._ros.node.create_publisher(message_class, topic, depth)
            for topic, message_class in topics.items()
        }
        if accepts_commands:
            self._subscribe_to_commands()
        self._flush_seconds = _LIVE_FLUSH_SECONDS if context.live else _FILE_FLUSH_SECONDS
        self._is_published = threading.Event()
        context.workers.spawn("ros2 executor", self._run_executor)
        context.workers.spawn("ros2 publisher", self._publish_messages, saves_data=not context.live)
        if sends_results and not context.live:
            self._wait_for_subscriber()

    def send(self, output: FrameOutput) -> None:
        if output.frame is not None:
            header = output.frame.ros_header or _create_header(output.message.time)
            self._stamps.add(get_stamp_seconds(header), output.frame.index)
            if self._sends_results:
                self._queue_geometry(output, header)
        if self._sends_results:
            self._queue_json("result", output.json)

    def send_status(self, status: Status) -> None:
        if self._sends_results:
            self._queue_json("status", encode(status))

    def close(self) -> None:
        self._messages.close()

    def _queue_json(self, topic: str, payload: bytes) -> None:
        self._messages.put((topic, String(data=payload.decode())))

    def _queue_geometry(self, output: FrameOutput, header: Any) -> None:
        box, offset = output.message.box, output.message.offset
        polygon = PolygonStamped(header=header)
        if box is not None:
            corners = geometry.get_corners(box)
            polygon.polygon.points = [Point32(x=float(x), y=float(y)) for x, y in corners]
        self._messages.put(("box", polygon))
        if box is None or offset is None:
            return
        vectors = {"offset": (*offset, 0.0)}
        if output.frame is not None and (pose := output.frame.pose) is not None:
            vectors["direction"] = geometry.compute_direction(box, pose.camera_model, self._rotate)
        for topic, (x, y, z) in vectors.items():
            self._messages.put(
                (topic, Vector3Stamped(header=header, vector=Vector3(x=x, y=y, z=z)))
            )

    def _wait_for_subscriber(self) -> None:
        """Blocks briefly, so that a short file does not end before DDS has found its peers."""
        deadline = time.monotonic() + _DISCOVERY_SECONDS
        while time.monotonic() < deadline:
            if any(publisher.get_subscription_count() for publisher in self._publishers.values()):
                time.sleep(_MATCHING_SECONDS)  # For the same node's other subscriptions.
                return
            time.sleep(POLL_SECONDS)
        self._error_log.log_error("it has no subscriber, and results are published to nobody")

    def _publish_messages(self) -> None:
        try:
            while (item := self._messages.take()) is not None:
                self._publishers[item[0]].publish(item[1])
            deadline = time.monotonic() + self._flush_seconds
            for publisher in self._publishers.values():
                publisher.wait_for_all_acked(Duration(seconds=max(deadline - time.monotonic(), 0)))
        finally:
            self._is_published.set()

    def _run_executor(self) -> None:
        while not self._is_published.is_set():
            self._ros.spin_once()
        self._ros.close()

    def _subscribe_to_commands(self) -> None:
        for message_class, topic, callback in (
            (PolygonStamped, "track_box", partial(self._submit_track, _convert_polygon)),
            (PointStamped, "track_point", partial(self._submit_track, _convert_point)),
            (String, "command", self._submit_json),
        ):
            self._ros.node.create_subscription(message_class, topic, callback, _LIVE_DEPTH)

    def _submit_json(self, message: Any) -> None:
        submit_json(self._channel, message.data.encode(), self._send_reply)

    def _submit_track(self, convert: Callable[[Any, int | None], Track], message: Any) -> None:
        try:
            frame_index = self._stamps.find_frame_index(get_stamp_seconds(message.header))
            self._channel.submit(convert(message, frame_index), self._send_reply)
        except ValueError as error:
            self._channel.reject(Reply(False, str(error)), self._send_reply)

    def _send_reply(self, reply: Reply) -> None:
        self._queue_json("reply", encode(reply))
        if reply.ok:
            self._error_log.clear_error()
        else:
            # `ros2 topic pub` shows no reply.
            self._error_log.log_error(f"a command was rejected: {reply.error}")


def _create_header(unix_seconds: float) -> Any:
    stamp = Time(sec=int(unix_seconds), nanosec=int(unix_seconds % 1 * 1e9))
    return Header(stamp=stamp, frame_id=_DEFAULT_FRAME_ID)


def _convert_polygon(message: Any, frame_index: int | None) -> Track:
    points = [(point.x, point.y) for point in message.polygon.points]
    return Track(box=geometry.compute_bounding_box(points), frame=frame_index)


def _convert_point(message: Any, frame_index: int | None) -> Track:
    point = message.point.x, message.point.y
    geometry.check_points([point])
    return Track(point=point, frame=frame_index)
