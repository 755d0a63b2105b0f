"""A subscription that adapts to its topic's publishers. Importing it needs ROS."""

from typing import Any

import sensor_msgs.msg
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


class MatchingSubscription:
    """Keeps the newest message of `topic`, whose type is one of `type_names` in sensor_msgs.

    It is reliable if the publishers are: DDS splits a large image into fragments, and best-effort
    delivery loses the image with any one of them. It is latched if they are, to receive a message
    that was published once.
    """

    def __init__(self, node: Any, topic: str, type_names: tuple[str, ...]) -> None:
        self._topic = topic
        self.message: Any = None
        self.is_reliable = False
        self._node = node
        self._type_names = type_names
        self._settings: tuple[str, bool, bool] | None = None
        self._subscription: Any = None

    def match_publishers(self) -> None:
        """Subscribes, or subscribes again, if the publishers' type or QoS is new."""
        publishers = [
            publisher
            for publisher in self._node.get_publishers_info_by_topic(self._topic)
            if publisher.topic_type in self._type_names
        ]
        if not publishers:
            return
        type_name = publishers[0].topic_type
        profiles = [publisher.qos_profile for publisher in publishers]
        is_reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles)
        is_latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles)
        if (settings := (type_name, is_reliable, is_latched)) == self._settings:
            return
        self._settings, self.is_reliable = settings, is_reliable
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        qos = QoSProfile(
            depth=1,
            reliability=ReliabilityPolicy["RELIABLE" if is_reliable else "BEST_EFFORT"],
            durability=DurabilityPolicy["TRANSIENT_LOCAL" if is_latched else "VOLATILE"],
        )
        message_class = getattr(sensor_msgs.msg, type_name.rpartition("/")[2])
        self._subscription = self._node.create_subscription(
            message_class, self._topic, self._store_message, qos
        )

    def _store_message(self, message: Any) -> None:
        self.message = message
