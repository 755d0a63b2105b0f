"""Saved targets and weights files."""

import pickle
from pathlib import Path

import cv2
import pytest
from synthetic_scenes import (
    BACKGROUND,
    TARGET,
    create_box,
    create_texture,
    create_warmed_up_tracker,
    paste_image,
    render_scene,
)

from edgetrack import Box, MultiTracker, Tracker
from edgetrack.settings import FusionSettings
from edgetrack.tracking import serialization, weights
from edgetrack.tracking.boxes import compute_iou

DISTANT_CENTRE = (250, 170)
BUNDLED_WEIGHTS = (weights.WEIGHTS_DIRECTORY / "tracking.weights").read_bytes()


def is_redetected(tracker, frame, box):
    last = [tracker.update(frame) for _ in range(40)][-1]
    return last.state == "tracking" and compute_iou(last.box, Box(*box)) > 0.6


@pytest.mark.parametrize("zoom", [1, 2, 0.5])
@pytest.mark.parametrize(
    "load_tracker", [Tracker.load, lambda data: Tracker.load(Tracker.load(data).save())]
)
def test_loaded_target_is_lost_then_redetected_at_any_frame_size(zoom, load_tracker):
    def resize_frame(frame):
        return cv2.resize(frame, None, fx=zoom, fy=zoom)

    tracker = load_tracker(create_warmed_up_tracker("fusion").save())
    other = paste_image(BACKGROUND, create_texture(9, 6, (96, 96)), DISTANT_CENTRE)
    assert {tracker.update(resize_frame(other)).state for _ in range(20)} == {"lost"}
    assert is_redetected(
        tracker,
        resize_frame(render_scene(DISTANT_CENTRE)),
        [zoom * value for value in create_box(DISTANT_CENTRE)],
    )


def test_saved_target_of_format_1_loads():
    tracker = Tracker.load(Path(__file__).with_name("format-1.target").read_bytes())
    assert tracker.settings.coast_frames == 7
    assert is_redetected(
        tracker, paste_image(BACKGROUND, TARGET, DISTANT_CENTRE), create_box(DISTANT_CENTRE)
    )


def test_pickle_preserves_target_and_settings():
    tracker = pickle.loads(pickle.dumps(create_warmed_up_tracker("fusion", caution=0.25)))
    assert tracker.settings == FusionSettings(caution=0.25)
    assert is_redetected(tracker, render_scene(DISTANT_CENTRE), create_box(DISTANT_CENTRE))
    assert pickle.loads(pickle.dumps(Tracker("plct", 3))).method == "plct"


def test_saved_target_transfers_between_tracker_and_multi_tracker():
    targets = MultiTracker(2)
    target_id = targets.load(BACKGROUND, create_warmed_up_tracker("fusion").save(), label="mine")
    assert targets.results[target_id].state == "lost"
    result = [targets.update(render_scene(DISTANT_CENTRE)) for _ in range(40)][-1][target_id]
    assert (result.state, result.label) == ("tracking", "mine")
    assert is_redetected(
        Tracker.load(targets.save(target_id)), render_scene(), create_box((120, 120))
    )


def test_save_without_fusion_target_reports_cause():
    with pytest.raises(ValueError, match="no target yet"):
        Tracker().save()
    with pytest.raises(ValueError, match="ct has no search"):
        create_warmed_up_tracker("ct").save()


def generate_corruptions(data, file_format):
    header, payload = file_format.unpack(data)
    yield data[:-1], "damaged or truncated"
    yield data[:10], "damaged or truncated"
    yield data[:999] + bytes([data[999] ^ 1]) + data[1000:], "damaged"
    yield b"", "not an edgetrack"
    yield pickle.dumps(print), "not an edgetrack"
    yield data + bytes(file_format.limit), "is over"
    yield file_format._replace(version=99).pack(header, payload), "format 99.*upgrade"
    yield file_format.pack(header, payload[:-4]), "out of range|takes .* bytes of weights"


def test_corrupt_saved_target_reports_cause():
    data = create_warmed_up_tracker("fusion").save()
    header, patches = serialization.FORMAT.unpack(data)
    changes = [{"size": [0, 1]}, {"place": "here"}, {"aspect": float("nan")}, {"settings": 3}]
    invalid_files = [
        (serialization.FORMAT.pack(header | change, patches), "damaged") for change in changes
    ]
    for content, cause in [
        *generate_corruptions(data, serialization.FORMAT),
        *invalid_files,
        (BUNDLED_WEIGHTS, "not an edgetrack saved"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Tracker.load(content)
