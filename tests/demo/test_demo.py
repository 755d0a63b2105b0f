import json
import re
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest
from PIL import Image

from edgetrack.demo.scene import Scene
from support import synthetic_video
from support.collectors import find_free_port, wait_until
from support.process import EdgetrackProcess, run_edgetrack


def test_demo_tracks_boat_and_preserves_existing_video(tmp_path):
    (tmp_path / "edgetrack-demo.mp4").write_text("existing")
    process = run_edgetrack("demo", cwd=tmp_path)
    assert process.returncode == 0 and "300 of 300 results" in process.stdout
    assert int(re.search(r"over 0.5 in (\d+)%", process.stdout)[1]) >= 85
    assert (
        sum(1 for _ in synthetic_video.read_video(tmp_path / "edgetrack-demo-2.mp4"))
        == Scene.FRAME_COUNT
    )
    assert (tmp_path / "edgetrack-demo.mp4").read_text() == "existing"


@pytest.mark.parametrize(
    ("name", "size", "frame_count"), [("a.png", (1440, 810), 1), ("a.webp", (480, 270), 75)]
)
def test_demo_output_writes_contact_sheet_or_animation(tmp_path, name, size, frame_count):
    assert run_edgetrack("demo", "--output", tmp_path / name).returncode == 0
    with Image.open(tmp_path / name) as image:
        assert (image.size, image.n_frames) == (size, frame_count)


@pytest.mark.parametrize("size", [(640, 360), (320, 240)])
def test_scene_ground_truth_bounds_boat(size):
    scene = Scene(size)
    for index in (0, 70, 150):
        image, box = scene.render(index)
        rows, columns = np.nonzero((image[..., 2] > 190) & (image[..., 1] < 110))
        bounds = (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)
        assert bounds == pytest.approx(box, abs=3)
    assert 20 < sum(scene.render(index)[1] is None for index in range(180, 300)) < 100


def test_demo_preview_runs_until_stopped():
    address = f"127.0.0.1:{find_free_port()}"
    with EdgetrackProcess("demo", "--preview-address", address) as demo:
        demo.wait_for_log(address)

        def get_state():
            with closing(HTTPConnection(address)) as connection:
                connection.request("GET", "/frame")
                return json.loads(connection.getresponse().headers.get("X-Result", "{}")).get(
                    "state"
                )

        wait_until(lambda: get_state() == "tracking")
        assert demo.stop() == 0


def test_demo_fixed_camera_scene_acquires_target(tmp_path):
    process = run_edgetrack("demo", "--scene", "lookout", "--output", tmp_path / "a.png")
    assert int(re.search(r"by itself, in frame (\d+)", process.stdout)[1]) < 90
    assert int(re.search(r"over 0.5 in (\d+)%", process.stdout)[1]) >= 55
