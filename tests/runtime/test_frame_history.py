import numpy as np
import pytest

from edgetrack.runtime.frame_history import FrameHistory
from support.session_harness import FRAME_MB, create_indexed_frame
from support.synthetic_video import render_frame, render_thermal_frame


def test_history_preserves_16_bits_and_timestamps():
    history = FrameHistory(1)
    for index in range(3):
        history.add(create_indexed_frame(index, render_thermal_frame(index)))
    frame = history.find_frame(1)
    assert (frame.pixels == render_thermal_frame(1)).all() and frame.timestamp_seconds == 1 / 30


def test_history_stores_copies_and_substitutes_for_dropped_frame():
    history, image = FrameHistory(3.5 * FRAME_MB), render_frame(0)
    for index in (0, 1, 2, 4, 5):
        image[:] = index
        history.add(create_indexed_frame(index, image))
    assert [history.find_frame(index).pixels.max() for index in (2, 3, 4, 5)] == [2, 2, 4, 5]
    assert history.get_next_frame(2).index == 4 and history.get_next_frame(5) is None


@pytest.mark.parametrize(("shape", "expected_count"), [((480, 640, 3), 34), ((1080, 1920, 3), 15)])
def test_default_history_of_large_frames_spans_half_a_second(shape, expected_count):
    history, image = FrameHistory(None), np.zeros(shape, np.uint8)
    for index in range(40):
        history.add(create_indexed_frame(index, image))
    assert history.get_next_frame(-1).index == 40 - expected_count


@pytest.mark.parametrize("height", [720, 721, 722])
def test_default_history_restores_new_frames_exactly_and_old_frames_unshifted(height):
    ramp = np.arange(height, dtype=np.uint16)[:, None].repeat(640, 1) * 64
    history, stripes = FrameHistory(None), np.arange(height, dtype=np.uint16)[:, None] % 2
    for index in range(40):
        history.add(create_indexed_frame(index, ramp + stripes + 2 * index))
    assert (history.find_frame(35).pixels == ramp + stripes + 70).all()
    assert (history.get_next_frame(19).pixels[:-1] == ramp[:-1] + 40).all()
    assert history.find_frame(20).pixels.shape == ramp.shape


def test_default_history_spans_video_delay_at_full_resolution():
    history = FrameHistory(None, seconds=0.5)
    image = np.random.default_rng(0).integers(0, 255, (720, 1280, 3), np.uint8)
    for index in range(30):
        history.add(create_indexed_frame(index, image))
    assert (history.find_frame(29 - 15).pixels == image).all()


def test_frame_larger_than_history_is_not_stored():
    history = FrameHistory(0.1)
    history.add(create_indexed_frame(0))
    with pytest.raises(ValueError, match="none is kept"):
        history.find_frame(0)
