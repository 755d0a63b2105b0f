"""The discovery messages on a real broker. tests/home_assistant has Home Assistant read them."""

import json
import re
from contextlib import contextmanager

import cv2
import numpy as np
import paho.mqtt.client as paho
import pytest

from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.protocol.zones import Zone
from edgetrack.runtime.config import load_config
from edgetrack.sinks.endpoint import Credentials, SinkContext
from edgetrack.sinks.schemes import parse_endpoint
from edgetrack.sources.frame import create_frame, create_frame_from_image
from edgetrack.tracking.pixel_formats import get_planes
from edgetrack.utils.threads import ThreadGroup
from edgetrack.video.scaling import convert_to_i420
from edgetrack.video.snapshot import encode_snapshot
from support.collectors import wait_until
from support.process import EdgetrackProcess
from support.results import create_message, create_output, create_track
from support.servers import Mosquitto, Subscriber
from support.synthetic_video import BOX, OTHER_BOX, create_camera_source, is_near, render_frame

PORCH = Zone("porch", ((0, 0), (160, 0), (160, 240), (0, 240)))


@contextmanager
def collect_payloads(broker):
    """Yield a dictionary of the latest payload on each topic."""
    payloads = {}
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: payloads.update(
        {message.topic: message.payload}
    )
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#")
    client.loop_start()
    try:
        yield payloads
    finally:
        client.disconnect()
        client.loop_stop()


def decode_jpeg(payload):
    return cv2.imdecode(np.frombuffer(payload, np.uint8), cv2.IMREAD_COLOR)


def test_discovery_counts_and_snapshot_are_published_and_survive_broker_restart(tmp_path):
    workers = ThreadGroup()
    context = SinkContext(
        CommandQueue(), workers, Credentials(), "", True, False, [PORCH], True, ["Dog"]
    )
    tracks = [
        create_track(1, label="person"),
        create_track(2, (220, 30, 50, 50), label="Person"),
        create_track(3, (220, 30, 50, 50), label="{{ 7*7 }}/#'"),
        create_track(4, None, "lost", label="person"),
    ]
    frame = create_frame_from_image(render_frame(0), 30)
    with Mosquitto(tmp_path).start() as broker:
        sink = next(parse_endpoint(broker.url).open(context, sends=True, controls=False))
        sink.send(create_output(create_message(0, *tracks), frame))
        with collect_payloads(broker) as payloads:
            assert decode_jpeg(wait_until(lambda: payloads.get("drone/snapshot"))).shape[0] == 160
        broker.kill()
        with collect_payloads(broker.start()) as payloads:
            # The counts, the image and event entities, and two entities for each of 7 counters.
            wait_until(lambda: len(payloads) >= 17)
            counts = json.loads(payloads["drone/counts"])
            sink.close()
            workers.join()
            wait_until(lambda: not any(json.loads(payloads["drone/counts"]).values()))
    assert counts.pop(next(key for key in counts if "7_7" in key)) == 1
    assert counts == {
        **{"all": 3, "label-dog": 0, "label-person": 2},
        **{"zone-porch": 1, "zone-porch-label-dog": 0, "zone-porch-label-person": 1},
    }
    configs = {topic: json.loads(data) for topic, data in payloads.items() if "config" in topic}
    assert len({config["unique_id"] for config in configs.values()}) == 16
    for topic, config in configs.items():
        assert re.fullmatch(r"homeassistant/\w+/edgetrack-drone/[\w-]+/config", topic)
        assert "7*7" not in config.get("value_template", "")


@pytest.mark.parametrize(
    ("box", "left", "top"), [((60, 100, 40, 40), 0, 40), ((310, -9, 30, 30), 160, 0)]
)
def test_snapshot_of_yuv_frame_shows_region_around_box(box, left, top):
    image = render_frame(0)
    frame = create_frame(get_planes(convert_to_i420(image), "i420"), "i420", 30)
    expected = image[top : top + 160, left : left + 160].astype(int)
    assert np.abs(decode_jpeg(encode_snapshot(frame, box)) - expected).mean() < 5


def test_runner_with_zones_announces_only_detection_outside_ignored_zone(tmp_path):
    (config_path := tmp_path / "zones.toml").write_text(
        '[[zones]]\nname = "porch"\npolygon = [[0, 0], [160, 0], [160, 240], [0, 240]]\n'
        '[[zones]]\nname = "street"\npolygon = [[200, 0], [320, 0], [320, 99], [200, 99]]\n'
        "ignore = true\n"
    )
    detections = [[OTHER_BOX, 0.99, "car"], [BOX, 0.95, "person"]]
    with Mosquitto(tmp_path).start() as broker, Subscriber(broker) as subscriber:
        flags = ["--config", config_path, "--send", broker.url, "--control", broker.url]
        with EdgetrackProcess("run", create_camera_source(tmp_path), *flags):
            subscriber.result.next(state="idle")
            subscriber.command({"command": "detections", "detections": detections})
            start, enter = subscriber.event.take(2)
    assert (start["event"], start["label"], start["score"]) == ("start", "person", 0.95)
    assert is_near(start["box"], BOX) and start["box_frame"] == start["frame"]
    assert (enter["event"], enter["zone"]) == ("enter", "porch")


def test_home_assistant_without_mqtt_sink_is_rejected():
    with pytest.raises(ValueError, match="needs a broker"):
        load_config(None, source="0", home_assistant=True)
