"""Subscribes to an image topic and its camera_info. Importing it needs ROS."""

import os
import time
from collections.abc import Callable
from typing import Any

from edgetrack.camera.camera_model import CameraModel
from edgetrack.sources.frame import Frame
from edgetrack.sources.ros2.camera_info import create_camera_model, get_camera_info_topic
from edgetrack.sources.ros2.images import convert_image, decode_compressed_image
from edgetrack.sources.ros2.node import RosNode
from edgetrack.sources.ros2.subscription import MatchingSubscription
from edgetrack.sources.ros2.timing import FrameClock
from edgetrack.utils.log import DeduplicatedErrorLog

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_CAMERA_INFO_TYPES = ("sensor_msgs/msg/CameraInfo",)
_GRAPH_POLL_SECONDS = 0.05
_SILENCE_SECONDS = 3.0
_MAX_LISTED_TOPICS = 8


class Ros2Reader:
    """DDS reconnects by itself, so `read` waits for an image and is never reopened on a timeout."""

    live = True

    def __init__(self, topic: str, is_cancelled: Callable[[], bool]) -> None:
        """`read` returns None once `is_cancelled` returns True."""
        self._topic, info_topic = topic, get_camera_info_topic(topic)
        self._is_cancelled = is_cancelled
        self._ros = RosNode(f"edgetrack_source_{os.getpid()}")
        self._images = MatchingSubscription(self._ros.node, topic, _IMAGE_TYPES)
        self._infos = MatchingSubscription(self._ros.node, info_topic, _CAMERA_INFO_TYPES)
        self._next_graph_time = 0.0
        self._clock = FrameClock()
        self._error_log = DeduplicatedErrorLog(f"ros2:{topic}")
        self._info_error_log = DeduplicatedErrorLog(f"ros2:{info_topic}")

    def read(self) -> Frame | None:
        report_time = time.monotonic() + _SILENCE_SECONDS
        while not self._is_cancelled():
            if (now := time.monotonic()) >= self._next_graph_time:
                self._next_graph_time = now + _GRAPH_POLL_SECONDS
                self._infos.match_publishers()
                self._images.match_publishers()
            self._ros.spin_once()
            image, self._images.message = self._images.message, None
            if image is not None:
                report_time = time.monotonic() + _SILENCE_SECONDS
                try:
                    return self._convert_message(image)
                except ValueError as error:
                    self._error_log.log_error(f"{error}; the image is skipped")
            elif now > report_time:
                report_time = now + _SILENCE_SECONDS
                self._error_log.log_error(f"{self._explain_silence()}; waiting")
        return None

    def close(self) -> None:
        self._ros.close()

    def _convert_message(self, message: Any) -> Frame:
        arrival_time = time.monotonic()
        convert = convert_image if hasattr(message, "encoding") else decode_compressed_image
        frame = convert(message, self._clock.frame_rate)
        self._clock.assign_times(frame, message.header, arrival_time)
        frame.ros_header = message.header
        frame.camera_model = self._create_camera_model(frame.size)
        self._error_log.clear_error()
        return frame

    def _create_camera_model(self, size: tuple[int, int]) -> CameraModel | None:
        if self._infos.message is None:
            return None
        try:
            return create_camera_model(self._infos.message, self._topic, size)
        except ValueError as error:
            self._info_error_log.log_error(f"{error}; it is not used")
            return None

    def _explain_silence(self) -> str:
        node = self._ros.node
        publishers = node.get_publishers_info_by_topic(self._topic)
        if any(publisher.topic_type in _IMAGE_TYPES for publisher in publishers):
            hint = "" if self._images.is_reliable else " (best-effort QoS loses large images)"
            return f"it has a publisher, but no images arrive{hint}"
        if publishers:
            return f"its type is {publishers[0].topic_type}, not {' or '.join(_IMAGE_TYPES)}"
        image_topics = [
            name
            for name, type_names in node.get_topic_names_and_types()
            if set(type_names).intersection(_IMAGE_TYPES) and node.count_publishers(name)
        ]
        listing = ", ".join(sorted(image_topics)[:_MAX_LISTED_TOPICS]) or "none"
        domain_id = os.environ.get("ROS_DOMAIN_ID") or 0
        return f"it has no publisher in ROS domain {domain_id} (image topics: {listing})"
