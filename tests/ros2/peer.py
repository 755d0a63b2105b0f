"""An rclpy node that is a camera, and a client of the runner."""

import json
import threading
import time
from collections import defaultdict

import cv2
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PolygonStamped, Vector3Stamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header, String

from edgetrack.sources.ros2.node import RosNode
from support.collectors import MessageCollector, has_frame, wait_until
from support.ros_images import create_image_fields
from support.synthetic_video import SIZE

FRAME_ID = "camera_optical_frame"
FOCAL_LENGTH = 300.0


class Peer:
    def __init__(self):
        self._ros = RosNode("peer")
        self.node = self._ros.node
        self.received = defaultdict(list)
        self.json = defaultdict(MessageCollector)
        self._publishers = {}
        self._last_image = None
        for topic in ("box", "offset", "direction"):
            message_class = PolygonStamped if topic == "box" else Vector3Stamped
            callback = self.received[topic].append
            self.node.create_subscription(message_class, f"/edgetrack/{topic}", callback, 1000)
        for topic in ("result", "status", "reply"):
            add = self.json[topic].add
            self.node.create_subscription(
                String, f"/edgetrack/{topic}", lambda message, add=add: add(message.data), 1000
            )
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def _spin(self):
        while not self._closing.is_set():
            self._ros.spin_once()

    def close(self):
        self._closing.set()
        self._thread.join()
        self._ros.close()

    def advertise(self, topic, message_class, qos=10):
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(message_class, topic, qos)
        return self._publishers[topic]

    def unadvertise(self, topic):
        self.node.destroy_publisher(self._publishers.pop(topic))

    def publish(self, topic, message, qos=10):
        publisher = self.advertise(topic, type(message), qos)
        wait_until(publisher.get_subscription_count)
        publisher.publish(message)

    def send_command(self, topic, message):
        wait_until(lambda: self.node.count_publishers("/edgetrack/reply"))
        if isinstance(message, dict):
            message = String(data=json.dumps(message))
        wait_until(self.advertise(f"/edgetrack/{topic}", type(message)).get_subscription_count)
        replies = self.json["reply"].all
        reply_count = len(replies)
        # Commands are executed between frames, so the last image is repeated.
        self.json["result"].skip_existing()
        self.publish(*self._last_image)
        self.json["result"].next(has_frame)
        self.publish(f"/edgetrack/{topic}", message)

        def repeat_image():
            self.publish(*self._last_image)
            time.sleep(0.04)
            return replies[reply_count:]

        return wait_until(repeat_image)[0]

    def publish_latched_camera_info(self):
        width, height = SIZE
        matrix = [FOCAL_LENGTH, 0, (width - 1) / 2, 0, FOCAL_LENGTH, (height - 1) / 2, 0, 0, 1]
        info = CameraInfo(width=width, height=height, k=[float(value) for value in matrix])
        qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.advertise("/camera/camera_info", CameraInfo, qos).publish(info)

    def exchange_image(self, message, topic="/camera/image_raw", qos=10):
        """Publishes an image until the runner answers it, and returns that `box` message."""

        def publish_and_poll():
            self.publish(topic, message, qos)
            deadline = time.monotonic() + 1
            while not (box := self.find_message("box", message.header)):
                if time.monotonic() > deadline:
                    break
                time.sleep(0.005)
            return box

        self._last_image = topic, message
        return wait_until(publish_and_poll)

    def find_message(self, topic, header):
        return next((item for item in self.received[topic] if item.header == header), None)


def create_header(index):
    """Returns a header in simulated time, at 25 frames a second."""
    seconds, nanoseconds = divmod(10**11 + index * 40_000_001, 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=FRAME_ID)


def create_image(image, index, encoding="rgb8"):
    if encoding in ("jpeg", "png"):
        data = cv2.imencode(f".{encoding}", image)[1].tobytes()
        image_format = f"rgb8; {encoding} compressed bgr8"
        return CompressedImage(header=create_header(index), format=image_format, data=data)
    return Image(header=create_header(index), **create_image_fields(image, encoding, padding=4))
