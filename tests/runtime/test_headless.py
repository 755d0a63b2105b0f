"""The real command line, with automatic track initiation."""

import json
from pathlib import Path

import numpy as np
import pytest

from edgetrack.evaluation.sot_metrics import compute_ious
from edgetrack.runtime import config
from edgetrack.runtime.check import check_config
from support import synthetic_video
from support.collectors import wait_until
from support.process import EdgetrackProcess, run_edgetrack
from support.servers import Mosquitto, Subscriber
from support.synthetic_video import BOX, BOX_FLAG, create_camera_source, get_box, is_near

EXAMPLE_DETECTOR = Path(__file__).parents[2] / "deploy/detector.py"
FAILING_DETECTOR = """
import itertools, sys, threading
calls = itertools.count()

def detect(frame):
    print("not a result")
    frame[:] = 0
    match next(calls):
        case 0: raise RuntimeError("no accelerator")
        case 1: sys.exit(3)
        case 2: return [(1, 2, 3)]
        case 3: return [((60, 100, 40, 40), 0.9, "square")]
    threading.Event().wait()
"""


def test_detector_that_raises_then_hangs_does_not_stop_tracking(tmp_path):
    (tmp_path / "failing.py").write_text(FAILING_DETECTOR)
    with EdgetrackProcess(
        "run", create_camera_source(tmp_path), "--acquire", "failing:detect", cwd=tmp_path
    ) as runner:
        last = runner.results.take(15, state="tracking")[-1]
        assert (last["target"], last["label"]) == (1, "square") and is_near(last["box"], BOX)
        assert runner.stop() == 0
    assert all(text in "".join(runner.log) for text in ("no accelerator", "score, label"))


def test_detector_with_gstreamer_has_tls_and_garbage_collection(tmp_path):
    (tmp_path / "remote.py").write_text(
        "def detect(frame):\n"
        "    import asyncio, gc\n"
        "    return [((60, 100, 40, 40), gc.isenabled(), asyncio.sslproto.ssl.__name__)]"
    )
    with EdgetrackProcess(
        "run", create_camera_source(tmp_path), "--acquire", "remote:detect", cwd=tmp_path
    ) as runner:
        assert runner.results.next(state="tracking")["label"] == "ssl"


def test_example_detector_starts_tracks_on_real_people(data_directory):
    sequence_directory = data_directory / "crowds/mot15_TUD-Stadtmitte"
    flags = ["--acquire", f"{EXAMPLE_DETECTOR}:detect", "--labels", "person", "--max-targets", 8]
    env = {"EDGETRACK_DETECTOR_MODEL": str(data_directory / "peer-models/fastestdet.onnx")}
    with EdgetrackProcess("run", sequence_directory / "video.mp4", *flags, env=env) as runner:
        result = runner.results.next(lambda entry: len(entry["targets"]) >= 3)
    ground_truth = np.loadtxt(sequence_directory / "gt.txt", delimiter=",")
    people = ground_truth[ground_truth[:, 0] == result["frame"] + 1, 2:6]
    boxes = [entry["box"] for entry in result["targets"] if entry["box"]]
    assert sum(compute_ious(np.array([box]), people).max() > 0.3 for box in boxes) >= 2
    assert result["label"] == "person"


def test_mqtt_publishes_each_event_once(tmp_path):
    with Mosquitto(tmp_path).start() as broker, Subscriber(broker) as subscriber:
        with EdgetrackProcess(
            "run", create_camera_source(tmp_path), "--send", broker.url, "--control", broker.url
        ) as run:
            subscriber.result.next(state="idle")
            command = {"command": "detections", "detections": [{"box": BOX, "label": "car"}]}
            subscriber.command(command)
            subscriber.event.next(event="start")
            while subscriber.result.skip_existing().take(4)[-1]["state"] != "lost":
                subscriber.command(command | {"detections": []})
            subscriber.event.next(event="lost")
            subscriber.command(command)
            subscriber.event.next(event="found")
            assert run.stop() == 0
        end = subscriber.event.next(event="end")
    assert len(subscriber.event.all) == 4
    assert (end["target"], end["label"]) == (1, "car") and is_near(end["box"], BOX)


@pytest.mark.parametrize("max_targets", [1, 2])
def test_remembered_target_survives_kill_but_not_timeout(tmp_path, max_targets):
    flags = ["--remember", state_path := tmp_path / "target", "--max-targets", max_targets]
    with EdgetrackProcess("run", create_camera_source(tmp_path), *BOX_FLAG, *flags):
        wait_until(state_path.exists)
    video = synthetic_video.encode_video(
        tmp_path / "a.mp4", render=lambda _: synthetic_video.render_frame(60)
    )
    last = json.loads(run_edgetrack("run", video, *flags).stdout.splitlines()[-1])
    assert last["state"] == "tracking" and is_near(last["box"], get_box(60), 0.3)
    synthetic_video.encode_video(video, render=lambda _: synthetic_video.render_frame(0) * 0)
    assert run_edgetrack("run", video, *flags, "--give-up", 1).returncode == 0
    assert not state_path.exists()


def test_target_store_skips_corrupt_file_and_preserves_foreign_file(tmp_path):
    video, state_path = synthetic_video.write_video(tmp_path / "a.mp4", 3), tmp_path / "target"
    state_path.write_bytes(b"ETMEMORY truncated")
    process = run_edgetrack("run", video, "--remember", state_path)
    assert process.returncode == 0 and "damaged" in process.stderr
    state_path.write_text("user data")
    assert "not a remembered target" in run_edgetrack("run", video, "--remember", state_path).stderr
    assert state_path.read_text() == "user data"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"acquire": "moton"}, "motion or MODULE:FUNCTION"),
        ({"acquire": "absent_module:detect"}, "No module named"),
        ({"acquire": "math:pi"}, "not a function"),
        ({"acquire": "motion", "labels": ["car"]}, "motion has none"),
        ({"max_targets": 2, "method": "ct"}, "need the method fusion"),
        ({"max_targets": 65}, "<= 64"),
        ({"give_up": -1}, ">= 0"),
        ({"remember": "/absent/target"}, "cannot write"),
    ],
)
def test_invalid_option_reports_cause(tmp_path, flags, cause):
    with pytest.raises(ValueError, match=cause):
        check_config(
            config.load_config(
                None, source=str(synthetic_video.write_video(tmp_path / "a.mp4", 2)), **flags
            )
        )
