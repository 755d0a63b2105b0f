from dataclasses import replace

import numpy as np
import pytest

from edgetrack.preview.frame_cache import FrameCache
from edgetrack.sources.frame import create_frame_from_image

FRAME = create_frame_from_image(np.zeros((1080, 1920), np.uint8), 30)


def fill_cache(frame_count, frozen_indices):
    """Each client receives the frames up to its index in `frozen_indices`, and displays that."""
    cache = FrameCache()
    for index in range(frame_count):
        cache.extend_history(frame := replace(FRAME, index=index))
        for frozen_index in frozen_indices:
            sent_frame = frame if index <= frozen_index else None
            cache.retain_frames(str(frozen_index), sent_frame, min(index, frozen_index))
    return cache


def test_history_of_frozen_frame_is_evenly_spaced_and_bounded(monkeypatch):
    cache = fill_cache(600, [10])
    frames = cache.get_frames_from(10)
    assert (frames[0].index, frames[-1].index) == (10, 599)
    assert sum(frame.nbytes for frame in frames[1:]) <= 50e6
    assert np.diff([frame.index for frame in frames]).max() <= 2 * 590 / len(frames)
    monkeypatch.setattr("edgetrack.preview.frame_cache._CLIENT_TIMEOUT_SECONDS", 0)
    cache.extend_history(frames[-1])
    assert cache.get_frames_from(10) == []


@pytest.mark.parametrize("other_indices", [[10], [10, 100, 200, 300]])
def test_history_with_other_frozen_clients_skips_no_recent_frame(other_indices):
    cache = fill_cache(600, [*other_indices, 580])
    assert [frame.index for frame in cache.get_frames_from(580)] == list(range(580, 600))
    sent_frame_count = 2 * (len(other_indices) + 1)
    assert (len(cache.get_frames_from(10)) - sent_frame_count) * FRAME.nbytes <= 100e6
