"""Runs the examples of docs/migrating.md."""

import re
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import supervision as sv
import trax
from trax.client import Client

from support.manual import read_code_blocks
from support.synthetic_video import BOX, get_box, is_near, render_frame, write_video
from tools.paths import CHECKOUT

FRAME_COUNT = 21
LAST_BOX = get_box(FRAME_COUNT - 1)


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.mp4", FRAME_COUNT)

    def run_example(heading):
        """Returns the example's global variables."""
        exec(read_code_blocks("migrating.md", heading, "python")[0], variables := {})
        return variables

    return run_example


def get_corners(frame_index):
    x, y, w, h = get_box(frame_index)
    return [x, y, x + w, y + h]


def test_opencv_example_tracks_target(run_example):
    variables = run_example("From OpenCV")
    assert variables["ok"] is True
    assert is_near([variables[name] for name in "xywh"], LAST_BOX)


def test_picamera2_example_tracks_target(run_example, monkeypatch):
    camera = Mock(spec=["configure", "create_preview_configuration", "start", "capture_array"])
    camera.capture_array.side_effect = [
        cv2.cvtColor(render_frame(index), cv2.COLOR_BGR2RGBA) for index in range(FRAME_COUNT)
    ]
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=lambda: camera))
    variables = run_example("From picamera2")
    assert variables["state"] == "tracking" and is_near(variables["box"], LAST_BOX)


def test_ultralytics_example_keeps_one_id(run_example, monkeypatch):
    result = Mock()
    result.boxes.data.cpu().numpy.side_effect = [
        np.float32([[*get_corners(index), 0.9, 2]]) for index in range(0, FRAME_COUNT, 5)
    ]
    ultralytics = SimpleNamespace(YOLO=lambda path: lambda frame: [result])
    monkeypatch.setitem(sys.modules, "ultralytics", ultralytics)
    [(track_id, track)] = run_example("From Ultralytics")["results"].items()
    assert track_id == 1 and is_near(track.box, LAST_BOX)


def test_supervision_example_returns_annotatable_detections(run_example):
    update_tracks = run_example("From supervision")["update_tracks"]
    assert len(update_tracks(render_frame(0), sv.Detections.empty())) == 0
    for index in range(FRAME_COUNT - 1):
        detections = sv.Detections(
            np.float32([get_corners(index)]), confidence=np.array([0.9]), class_id=np.array([2])
        )
        tracks = update_tracks(frame := render_frame(index), None if index % 5 else detections)
    assert (tracks.tracker_id.tolist(), tracks.class_id.tolist()) == ([1], [2])
    assert tracks.xyxy[0] == pytest.approx(detections.xyxy[0], abs=8)
    assert (sv.BoxAnnotator().annotate(frame.copy(), tracks) != frame).any()


def test_vot_example_answers_trax_client(tmp_path):
    def write_image(index):
        cv2.imwrite(path := str(tmp_path / f"{index}.png"), render_frame(index))
        return {"color": trax.FileImage.create(path)}

    [script] = read_code_blocks("migrating.md", "In the VOT toolkit", "python")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        client = Client((process.stdin.fileno(), process.stdout.fileno()), log=lambda text: None)
        client.initialize(write_image(0), [(trax.Rectangle.create(*BOX), {})], {})
        for index in range(1, FRAME_COUNT):
            [(region, properties)], _ = client.frame(write_image(index), {}, [])
        client.quit()
    assert process.returncode == 0
    assert is_near(region.bounds(), LAST_BOX)
    assert 0.5 < float(properties["confidence"]) <= 1


def test_install_command_lists_every_dependency_except_numpy_and_opencv():
    command = read_code_blocks("migrating.md", "Installing beside your own OpenCV", "sh")[1]
    dependencies = re.search(
        r"(?ms)^dependencies = .*?^]", (CHECKOUT / "pyproject.toml").read_text()
    )
    names = set(re.findall(r'(?m)^ +"([\w-]+)', dependencies[0]))
    assert set(command.split()[2:]) == names - {"numpy", "opencv-python-headless"}
