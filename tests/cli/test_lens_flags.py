"""Tests `angles` in the results, and the zoom command."""

import json
import math

import cv2
import numpy as np
import pytest

from edgetrack.protocol.commands import Zoom
from edgetrack.runtime.command_executor import CommandExecutor
from support import synthetic_video
from support.autopilot import Autopilot
from support.collectors import find_free_udp_url
from support.flight_simulator import FlightSimulator
from support.process import EdgetrackProcess, assert_one_line_error, run_edgetrack
from support.synthetic_video import BOX_FLAG, SIZE


def test_zoom_command_updates_angles(tmp_path):
    url = find_free_udp_url()
    with EdgetrackProcess(
        "run", synthetic_video.create_camera_source(tmp_path), *BOX_FLAG, "--control", url
    ) as runner:
        assert runner.results.next(state="tracking")["angles"] is None
        assert run_edgetrack("command", url, "zoom", "--fov", 90).returncode == 0
        result = runner.results.next(lambda result: result["angles"])
        x, y, w, h = result["box"]
        expected = np.degrees(np.arctan([(x + w / 2 - 160) / 160, (y + h / 2 - 120) / 160]))
        assert result["angles"] == pytest.approx(expected, abs=1e-3)
        assert "0.1 to 170" in assert_one_line_error(
            run_edgetrack("command", url, "zoom", "--fov", 0), 2
        )


def test_calibration_relative_to_config_rotates_with_frame(tmp_path):
    clip = synthetic_video.write_video(tmp_path / "clip.mp4", 2)
    camera_model = {
        "K": [160, 0, 149.5, 0, 200, 119.5, 0, 0, 1],
        "D": [],
        "width": 320,
        "height": 240,
    }
    (tmp_path / "lens.json").write_text(json.dumps(camera_model))
    (config := tmp_path / "run.toml").write_text(f'source = "{clip}"\ncalibration = "lens.json"')
    process = run_edgetrack("run", "--config", config, "--rotate", 90, "--box", "0,290,40,40")
    first_result = json.loads(process.stdout.splitlines()[0])
    assert first_result["angles"] == pytest.approx([math.degrees(math.atan(-0.5)), 45], abs=1e-3)
    (tmp_path / "lens.json").write_text(json.dumps(camera_model | {"height": 180}))
    assert "another aspect ratio" in run_edgetrack("run", "--config", config, "--check").stderr


def test_sudden_zoom_keeps_track():
    flight, image = (
        FlightSimulator(Autopilot(), fov=60, video_delay_ms=0),
        synthetic_video.render_frame(20),
    )
    x, y, w, h = box = np.array(synthetic_video.get_box(20))
    flight.track_image(image)
    flight.receive_bytes(
        flight.station.encode_command(2005, *np.array([x, y, x + w, y + h]) / (SIZE * 2), to=(0, 0))
    )
    for _ in range(5):
        flight.track_image(image)
    zoom, centre = 2.2, np.divide(SIZE, 2)
    fov = 2 * math.degrees(math.atan(math.tan(math.radians(30)) / zoom))
    CommandExecutor(flight.dispatcher.session).execute(Zoom(fov=fov))
    message = flight.track_image(
        cv2.warpAffine(image, cv2.getRotationMatrix2D(centre, 0, zoom), SIZE)
    )
    assert message.state == "tracking"
    assert synthetic_video.is_near(
        message.box, [*(centre + (box[:2] - centre) * zoom), *box[2:] * zoom]
    )
