"""The real Home Assistant, Mosquitto and runner, together in a network namespace."""

import base64
from pathlib import Path

import cv2
import numpy as np
import pytest

from support.collectors import wait_until
from support.network_namespace import run_in_network_namespace
from support.process import EdgetrackProcess, run_edgetrack
from support.servers import Mosquitto
from support.synthetic_video import BOX, create_camera_source, render_frame
from tools.paths import CHECKOUT, get_cached_directory, run_module

REQUIREMENTS = ["homeassistant==2025.4.4", "paho-mqtt==2.1.0"]
STARTUP_TIMEOUT = 240
MANUAL = (CHECKOUT / "docs/home-assistant.md").read_text()


def get_documented_example(language):
    return MANUAL.partition(f"```{language}\n")[2].partition("```")[0]


def install_home_assistant(directory):
    run_module("uv", "venv", "--python", "3.13", directory)
    run_module("uv", "pip", "install", "--python", directory, *REQUIREMENTS)


def start_home_assistant(python, directory, broker):
    directory.mkdir()
    (directory / "configuration.yaml").touch()
    program = [python, "-I", Path(__file__).with_name("instance.py")]
    return EdgetrackProcess(directory, broker.port, get_documented_example("yaml"), program=program)


def wait_for_states(instance, expected, timeout=30):
    def has_states():
        assert instance.process.poll() is None, "Home Assistant has exited"
        states = {change["entity_id"]: change["state"] for change in instance.results.all}
        return expected.items() <= states.items()

    wait_until(has_states, timeout)


def get_person_states(count, occupancy):
    names = ["target", "person", "porch_target", "porch_person"]
    states = {f"sensor.yard_{name}_count": count for name in names}
    return states | {f"binary_sensor.yard_{name}_occupancy": occupancy for name in names}


def run_scenario(python, directory_name):
    directory = Path(directory_name)
    (directory / "zones.toml").write_text(get_documented_example("toml"))
    with Mosquitto(directory).start() as broker:
        url = f"mqtt://127.0.0.1:{broker.port}/yard"
        arguments = [create_camera_source(directory), "--config", directory / "zones.toml"]
        arguments += ["--send", url, "--control", url, "--labels", "person,car", "--home-assistant"]
        track = ["command", url, "track", "--box", ",".join(map(str, BOX)), "--label", "person"]
        with EdgetrackProcess("run", *arguments) as runner:
            with start_home_assistant(python, directory / "first", broker) as instance:
                wait_for_states(instance, {"instance": "ready"}, STARTUP_TIMEOUT)
                wait_for_states(instance, get_person_states("0", "off"))
                assert run_edgetrack(*track).returncode == 0
                wait_for_states(instance, get_person_states("1", "on") | {"trigger": "fired"})
                wait_for_states(instance, {"sensor.yard_car_count": "0"})
                event = instance.results.next(entity_id="event.yard_event", event_type="enter")
                assert (event["zone"], event["label"]) == ("porch", "person")
                assert event["score"] > 0.5 and event["box"] == pytest.approx(BOX, abs=5)
                assert_snapshot_shows_target(instance)
                assert [line for line in instance.log if "mqtt" in line.lower()] == []

            # A new instance has only the broker's retained messages.
            with start_home_assistant(python, directory / "second", broker) as instance:
                wait_for_states(instance, get_person_states("1", "on"), STARTUP_TIMEOUT)
                runner.kill()
                wait_for_states(instance, get_person_states("unavailable", "unavailable"))
                # This run does not know the label, and must still reset its retained count.
                flags = ["--send", url, "--home-assistant"]
                with EdgetrackProcess("run", create_camera_source(directory), *flags):
                    wait_for_states(instance, get_person_states("0", "off"))


def assert_snapshot_shows_target(instance):
    changes = instance.results.all
    encoded = wait_until(lambda: [change["image"] for change in changes if "image" in change])[-1]
    snapshot = cv2.imdecode(np.frombuffer(base64.b64decode(encoded), np.uint8), cv2.IMREAD_COLOR)
    x, y, width, height = BOX
    target = render_frame(0)[y : y + height, x : x + width]
    assert cv2.matchTemplate(snapshot, target, cv2.TM_CCOEFF_NORMED).max() > 0.9


@pytest.mark.timeout(1200)
def test_home_assistant_discovers_entities_and_follows_their_state(tmp_path):
    directory = get_cached_directory("home-assistant", REQUIREMENTS, install_home_assistant)
    run_in_network_namespace(run_scenario, directory / "bin/python", tmp_path)
