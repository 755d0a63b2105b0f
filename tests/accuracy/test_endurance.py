"""A short form of the endurance scenarios, scored by the data set's own `endurance.py`."""

import importlib

import pytest

from edgetrack import Box, Tracker
from edgetrack.tracking.boxes import compute_iou
from edgetrack.training.dataset import read_frames

FRAME_COUNT = 1200  # of the 9,000 in a full run


@pytest.fixture(scope="module")
def endurance(data_directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(data_directory)
        module = importlib.import_module("endurance")
        patch.setattr(module, "FRAME_COUNT", FRAME_COUNT)
        patch.setattr(module, "MAX_WIDTH", 480)
        yield module


@pytest.fixture(scope="module")
def clips(endurance, data_directory):
    names = (data_directory / "test.txt").read_text().split()[::2]
    clips = (endurance.load_clip(data_directory / name) for name in names)
    return [clip for clip in clips if len(clip.frames) >= 20]


def test_iou_on_looped_video_does_not_fall(endurance, clips):
    metrics = endurance.score_loop("edgetrack", clips)
    assert metrics["last_cycle_iou"] > metrics["first_cycle_iou"] - 0.05


def test_box_on_static_image_does_not_drift(endurance, clips):
    assert endurance.score_still("edgetrack", clips[::2])["min_iou"] > 0.85


def test_other_videos_are_not_tracked(endurance, clips):
    assert endurance.score_absent("edgetrack", clips)["tracking_fraction"] < 0.02  # about 0.01


def test_crosshair_does_not_take_the_lock(endurance, clips):
    assert endurance.score_overlay("edgetrack", clips)["false_lock_crosshair"] < 0.05


def test_target_that_leaves_compressed_crosshair_is_followed(data_directory):
    tracker = Tracker()
    first, *frames = read_frames(data_directory / "inputs/crosshair.mp4")
    tracker.init(first, (148, 114, 24, 12))
    *_, result = map(tracker.update, frames)
    assert compute_iou(result.box, Box(266, 114, 24, 12)) > 0.7
