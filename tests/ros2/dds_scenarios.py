"""Tests that need rclpy. test_real_dds.py runs them, in a network namespace."""

import math
import socket
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import Point, Point32, PointStamped, Polygon, PolygonStamped
from peer import FOCAL_LENGTH, Peer, create_header, create_image
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import String

from support.collectors import wait_until
from support.preview_client import PreviewProcess
from support.process import EdgetrackProcess, run_edgetrack
from support.ros_images import COLOUR_ENCODINGS, GREY_ENCODINGS
from support.synthetic_video import (
    BOX,
    BOX_FLAG,
    SIZE,
    get_box,
    is_near,
    read_video,
    render_frame,
    write_video,
)

TOPIC = "/camera/image_raw"
RUN = ["run", f"ros2:{TOPIC}", "--send", "ros2:/edgetrack"]
CONTROL = ["--control", "ros2:/edgetrack"]


@pytest.fixture
def peer():
    assert socket.if_nameindex() == [(1, "lo")], "use make test-ros2"
    with closing(Peer()) as peer:
        yield peer


def get_polygon_box(message):
    top_left, _, bottom_right, _ = message.polygon.points
    return top_left.x, top_left.y, bottom_right.x - top_left.x, bottom_right.y - top_left.y


def exchange_frames(peer, indices, encoding="rgb8", topic=TOPIC, qos=10):
    """Returns the `box` message of the last frame."""
    images = [create_image(render_frame(index), index, encoding) for index in indices]
    return [peer.exchange_image(image, topic, qos) for image in images][-1]


def create_polygon(box, header=None):
    x, y, w, h = map(float, box)
    message = PolygonStamped(polygon=Polygon(points=[Point32(x=x, y=y), Point32(x=x + w, y=y + h)]))
    message.header = header or message.header
    return message


def test_run_publishes_geometry_with_header_and_intrinsics_and_exits_cleanly(peer):
    peer.publish_latched_camera_info()
    shared_memory = set(Path("/dev/shm").iterdir())
    with EdgetrackProcess(*RUN, *BOX_FLAG) as runner:
        box = get_polygon_box(exchange_frames(peer, range(30)))
        assert is_near(box, get_box(29))
        x, y = (box[axis] + box[axis + 2] / 2 - SIZE[axis] / 2 for axis in (0, 1))
        direction, offset = (
            wait_until(lambda topic=topic: peer.find_message(topic, create_header(29))).vector
            for topic in ("direction", "offset")
        )
        expected = [value / math.hypot(x, y, FOCAL_LENGTH) for value in (x, y, FOCAL_LENGTH)]
        assert [direction.x, direction.y, direction.z] == pytest.approx(expected, abs=1e-4)
        assert [offset.x, offset.y] == pytest.approx([2 * x / SIZE[0], 2 * y / SIZE[1]], abs=1e-3)
        peer.json["result"].next(lambda result: result["angles"], state="tracking")
        peer.json["status"].next(status="online")
        # Commands are accepted only with --control.
        assert peer.node.count_subscribers("/edgetrack/command") == 0
        assert runner.stop() == 0
    assert runner.log == []
    wait_until(lambda: peer.node.get_node_names() == ["peer"], timeout=5)
    created = set(Path("/dev/shm").iterdir()) - shared_memory
    assert [path for path in created if "port" not in path.name] == []


@pytest.mark.parametrize("encodings", [COLOUR_ENCODINGS, GREY_ENCODINGS, ["jpeg", "png"]])
def test_run_tracks_each_encoding(peer, encodings):
    topic = f"{TOPIC}/compressed" if "png" in encodings else TOPIC
    with EdgetrackProcess("run", f"ros2:{topic}", *RUN[2:], *CONTROL):
        for start, encoding in zip(range(0, 100, 6), encodings, strict=False):
            exchange_frames(peer, [start], encoding, topic)
            assert peer.send_command("track_box", create_polygon(get_box(start)))["ok"]
            box = exchange_frames(peer, range(start + 1, start + 6), encoding, topic)
            assert is_near(get_polygon_box(box), get_box(start + 5)), encoding


def test_run_takes_late_box_point_and_json_commands(peer):
    with EdgetrackProcess(*RUN, *CONTROL) as runner:
        assert exchange_frames(peer, range(25)).polygon.points == []
        assert peer.send_command("track_box", create_polygon(get_box(2), create_header(2)))["ok"]
        assert is_near(get_polygon_box(exchange_frames(peer, [25])), get_box(25))

        assert peer.send_command("command", {"command": "stop", "id": 7})["id"] == 7
        assert exchange_frames(peer, [26]).polygon.points == []

        x, y, w, h = get_box(26)
        point = PointStamped(header=create_header(26), point=Point(x=x + w / 2, y=y + h / 2))
        assert peer.send_command("track_point", point)["ok"]
        assert is_near(get_polygon_box(exchange_frames(peer, [27])), get_box(27), 0.4)

        for topic, message, expected in [
            ("track_box", PolygonStamped(), "two or more points"),
            ("track_box", create_polygon(get_box(0), create_header(-5)), "too old"),
            ("track_point", PointStamped(point=Point(x=math.nan)), "finite"),
            ("command", String(data="track"), "invalid command"),
        ]:
            assert expected in peer.send_command(topic, message)["error"]
        runner.wait_for_log("a command was rejected: a box needs two")


def test_run_explains_silence_and_survives_bad_images_and_camera_restart(peer):
    peer.advertise("/front/image", Image)
    with EdgetrackProcess(*RUN, *BOX_FLAG) as runner:
        runner.wait_for_log("no publisher in ROS domain 0 (image topics: /front/image)")
        peer.json["result"].next(state="no_signal")
        exchange_frames(peer, range(5))
        peer.publish(TOPIC, Image(encoding="32FC1"))
        runner.wait_for_log("the encoding '32fc1' is not one of")
        peer.unadvertise(TOPIC)
        peer.json["result"].skip_existing().next(state="no_signal")
        # The new publisher is best-effort, which the reliable subscription does not match.
        box = exchange_frames(peer, range(5, 12), qos=qos_profile_sensor_data)
        assert is_near(get_polygon_box(box), get_box(11))


def test_run_topic_of_another_type_is_logged(peer):
    peer.advertise(TOPIC, String)
    with EdgetrackProcess(*RUN) as runner:
        runner.wait_for_log("its type is std_msgs/msg/String, not sensor_msgs/msg/Image")


def test_run_receives_1080p_images(peer):
    image = create_image(cv2.resize(render_frame(0), (1920, 1080)), 0)
    with EdgetrackProcess(*RUN, *BOX_FLAG):
        for index in range(10):
            image.header = create_header(index)
            assert is_near(get_polygon_box(peer.exchange_image(image)), BOX)


def test_run_previews_and_records_rotated_images(peer, tmp_path):
    flags = [*RUN[2:], "--rotate", 90, "--record", tmp_path / "a.mp4", "--no-overlay"]
    expected = cv2.rotate(render_frame(0), cv2.ROTATE_90_CLOCKWISE)
    with PreviewProcess(RUN[1], *flags) as runner:
        for index, encoding in enumerate(COLOUR_ENCODINGS):
            peer.exchange_image(create_image(render_frame(0), index, encoding))
        image = create_image(render_frame(0), len(COLOUR_ENCODINGS))
        path = "/frame?after_sequence=0"
        jpeg = wait_until(lambda: peer.publish(TOPIC, image) or runner.send_request(path)[1])
        assert runner.stop() == 0
    images = [cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)]
    images += read_video(tmp_path / "a.mp4")
    assert len(images) > 2
    assert max(cv2.absdiff(image, expected).mean() for image in images) < 12


def test_run_on_file_publishes_every_result(peer, tmp_path):
    process = run_edgetrack("run", write_video(tmp_path / "a.mp4"), *RUN[2:], *BOX_FLAG)
    assert (process.returncode, process.stderr) == (0, "")
    assert [result["frame"] for result in peer.json["result"].take(30)] == list(range(30))
    wait_until(lambda: len(peer.received["box"]) == 30)
    assert abs(peer.received["box"][0].header.stamp.sec - time.time()) < 60
