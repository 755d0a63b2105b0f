"""Several targets, detections and track timeouts in the runner, frame reference_key frame."""

import csv

import pytest

from edgetrack.detection.motion_detector import MotionDetector
from edgetrack.protocol import csv_format
from edgetrack.protocol.events import EventGenerator
from edgetrack.protocol.messages import encode
from edgetrack.protocol.result_store import read_result_log
from edgetrack.runtime.acquisition import Acquisition
from edgetrack.runtime.target_store import TargetStore
from edgetrack.utils.threads import ThreadGroup
from edgetrack.video.overlay import draw_overlay
from edgetrack.video.scaling import resize_to_i420
from support.session_harness import SessionHarness
from support.synthetic_video import (
    BOX,
    OTHER_BOX,
    SIZE,
    create_texture,
    get_box,
    is_near,
    render_frame,
    render_two_target_frame,
)

BACKGROUND = create_texture(0, SIZE, (90, 70, 30), (150, 120, 70))


def create_harness(capacity=4, timeout_seconds=None, **acquisition):
    return SessionHarness(
        capacity,
        render_two_target_frame,
        timeout_seconds=timeout_seconds,
        acquisition=Acquisition(**acquisition),
    )


def detect_both_targets(harness, label="car", **fields):
    detections = [{"box": get_box(0), "score": 0.95, "label": label}, (OTHER_BOX, 0.9, "tree")]
    harness.execute_command("detections", detections=detections, **fields)


@pytest.mark.parametrize("reference_key", ["frame", "time"])
def test_late_detections_start_tracks_and_largest_is_selected(reference_key):
    harness = create_harness()
    harness.step_frames(4)
    detect_both_targets(harness, **{reference_key: getattr(harness.messages[0], reference_key)})
    message = harness.step_frames(6)
    car, tree = message.targets
    assert [(track.target, track.label) for track in (car, tree)] == [(1, "car"), (2, "tree")]
    assert is_near(car.box, get_box(9)) and car.velocity[0] > 0.2 > abs(tree.velocity[0])
    assert (message.target, message.label, message.box) == (2, "tree", tree.box)
    assert not harness.tracks.selected.is_user_selected


def test_commands_with_target_id_apply_to_that_track():
    harness = create_harness()
    harness.step_frames()
    detect_both_targets(harness)
    harness.execute_command("select", target=1)
    assert harness.step_frames().label == "car" and harness.tracks.selected.is_user_selected
    assert "visible elsewhere" in harness.get_error("correct", target=2, box=(20, 180, 50, 50))
    harness.execute_command("correct", target=2, box=(20, 180, 50, 50), force=True)
    assert is_near(harness.step_frames().targets[1].box, (20, 180, 50, 50))
    harness.execute_command("track", target=2, box=OTHER_BOX, frame=0, label="bush")
    assert [track.target for track in harness.step_frames().targets] == [1, 3]
    harness.execute_command("stop", target=3)
    assert harness.step_frames().target == 1 and not harness.tracks.selected.is_user_selected
    harness.execute_command("stop")
    detect_both_targets(harness, frame=0)
    assert (harness.step_frames().state, harness.step_frames().targets) == ("idle", [])


@pytest.mark.parametrize(
    ("name", "fields", "cause"),
    [
        ("select", {"target": 9}, "no target 9"),
        ("stop", {"target": 9}, "no target 9"),
        ("track", {"box": BOX, "target": 9}, "no target 9"),
        ("track", {"box": BOX, "label": "a\nb"}, "printable"),
        ("track", {"box": BOX, "time": 5.0}, "too old"),
        ("correct", {"box": BOX, "time": 9e9}, "not come yet"),
        ("detections", {"detections": [], "frame": 0, "time": 1}, "not both"),
        ("detections", {"detections": [{"box": (0.1, 0.1, 0.2, 0.2)}]}, "normalised"),
        ("detections", {"detections": [(BOX, 1, "x" * 65)]}, "64 printable"),
        ("detections", {"detections": [{"box": BOX}] * 257}, "<= 256"),
    ],
)
def test_invalid_command_is_rejected_and_changes_nothing(name, fields, cause):
    harness = create_harness()
    harness.step_frames()
    detect_both_targets(harness)
    assert cause in harness.get_error(name, **fields)
    assert [track.target for track in harness.step_frames().targets] == [1, 2]


def test_detections_are_filtered_by_label_and_invalid_boxes_are_skipped():
    harness = create_harness(labels=["Car"])
    harness.step_frames()
    invalid = [((900, 9, 9, 9), 1, "car"), ((9, 9, 0, 9), 1, "car")] * 100
    harness.execute_command(
        "detections", detections=[*invalid, (BOX, 1, "car"), (OTHER_BOX, 1, "tree")]
    )
    assert [track.label for track in harness.step_frames().targets] == ["car"]


def test_selected_track_is_not_evicted_before_timeout():
    harness = create_harness(capacity=1, timeout_seconds=1)
    harness.step_frames()
    harness.execute_command("detections", detections=[(BOX, 1, "car"), (OTHER_BOX, 0.9, None)])
    for _ in range(34):
        harness.step_frames(3)
        harness.execute_command("detections", detections=[(OTHER_BOX, 1, "tree")])
    lost = [message for message in harness.messages if message.state == "lost"]
    assert len(lost) >= 25 and {(track.target, track.label) for track in lost} == {(1, "car")}
    assert harness.step_frames().target == 2 and is_near(harness.step_frames().box, OTHER_BOX)
    assert b"targets" not in encode(harness.step_frames())


def test_unselected_lost_track_is_evicted():
    harness, third_box = create_harness(capacity=2), (20, 180, 30, 30)
    harness.step_frames()
    detect_both_targets(harness)
    for _ in range(20):
        harness.step_frames(4)
        harness.execute_command(
            "detections", detections=[(OTHER_BOX, 1, "tree"), (third_box, 0.9, "stone")]
        )
    assert [track.label for track in harness.step_frames().targets] == ["tree", "stone"]


@pytest.mark.parametrize("capacity", [1, 3])
def test_motion_starts_new_track_after_timeout(capacity):
    harness, events = (
        create_harness(capacity, timeout_seconds=1.5, motion_detector=MotionDetector()),
        EventGenerator(),
    )
    harness.step_frames(10, lambda _: BACKGROUND)
    assert is_near(harness.step_frames(50, render_frame).box, get_box(59), 0.3)
    assert harness.step_frames(120, lambda _: BACKGROUND).state == "idle"
    assert is_near(harness.step_frames(50, lambda i: render_frame(i - 180)).box, get_box(49), 0.3)
    emitted = [
        (event.event, event.target)
        for message in harness.messages
        for event in events.generate_events(message)
    ]
    assert [event for event in emitted if event[0] != "lost"] == [
        ("start", 1),
        ("end", 1),
        ("start", 2),
    ]


def test_csv_and_overlay_include_every_track_and_escape_labels(tmp_path):
    harness, label = create_harness(), '=SUM(1,"é")'
    harness.step_frames()
    detect_both_targets(harness, label)
    message, path = harness.step_frames(), tmp_path / "log.csv"
    path.write_bytes(
        b"\n".join([csv_format.CSV_HEADER, *map(csv_format.format_csv_rows, harness.messages), b""])
    )
    rows = csv.DictReader(path.read_text().splitlines())
    assert [(row["target"], row["label"], row["selected"]) for row in rows] == [
        ("", "", ""),
        ("2", "tree", "1"),
        ("1", "'" + label, "0"),
    ]
    assert read_result_log(path).find_result(1, 1 / 30, 30).targets == message.targets[::-1]
    is_drawn = draw_overlay(harness.session.latest_frame, message, SIZE) != resize_to_i420(
        harness.session.latest_frame, SIZE
    )
    for x, y, w, h in (map(round, track.box) for track in message.targets):
        assert is_drawn[y + h - 2 : y + h + 3, x + w // 2].any() and is_drawn[y - 5, x + 2]


@pytest.mark.parametrize("frame_index", [None, 3])
def test_first_detections_command_preserves_track_and_model(frame_index):
    harness, reference = (SessionHarness(prompt=BOX) for _ in range(2))
    harness.step_frames(25)
    harness.execute_command("detections", detections=[], frame=frame_index)
    actual, expected = harness.step_frames(10), reference.step_frames(35)
    assert (actual.target, actual.state) == (1, "tracking")
    assert (actual.box, actual.confidence) == (expected.box, expected.confidence)


def run_with_target_store(path, frame_count, render, **options):
    workers = ThreadGroup()
    store = TargetStore(path, workers)
    harness = SessionHarness(render=render, timeout_seconds=1, target_store=store, **options)
    message = harness.step_frames(frame_count)
    store.close(harness.tracks)
    workers.join()
    return message


def test_remembered_target_with_acquisition_outlasts_timeout_until_it_is_seen(tmp_path):
    def run_with_acquisition(frame_count, render):
        acquisition = Acquisition(motion_detector=MotionDetector())
        return run_with_target_store(path, frame_count, render, acquisition=acquisition)

    path = tmp_path / "target"
    run_with_target_store(path, 5, render_frame, prompt=BOX)
    content = path.read_bytes()
    assert run_with_acquisition(60, lambda _: BACKGROUND).state == "lost"
    assert path.read_bytes() == content
    message = run_with_acquisition(120, lambda i: BACKGROUND if i < 60 else render_frame(40))
    assert (message.target, message.state) == (1, "tracking")


def test_remembered_target_after_timeout_does_not_block_acquisition(tmp_path):
    path = tmp_path / "target"
    run_with_target_store(path, 5, render_two_target_frame, prompt=OTHER_BOX)
    acquisition = Acquisition(motion_detector=MotionDetector())
    message = run_with_target_store(path, 90, render_frame, acquisition=acquisition)
    assert message.target == 2 and is_near(message.box, get_box(89), 0.3)


def test_detection_in_ignored_zone_takes_no_slot():
    harness = create_harness(is_ignored=lambda box, _size: box == OTHER_BOX)
    harness.step_frames()
    detect_both_targets(harness)
    assert [(track.label, track.score) for track in harness.step_frames().targets] == [
        ("car", 0.95)
    ]


def test_min_score_drops_detections():
    harness = create_harness(min_score=0.92)
    harness.step_frames()
    detect_both_targets(harness)
    assert [track.label for track in harness.step_frames().targets] == ["car"]
