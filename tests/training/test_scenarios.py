"""The scenarios that the classifier is fitted on show the target where their labels say."""

from random import Random

import cv2
import numpy as np
import pytest

from tools.pretraining import clips, scenarios


@pytest.fixture
def block_and_blank(tmp_path):
    """A white block that crosses a black frame, and an empty video."""
    boxes = np.array([(20 + step, 30 + step // 3, 16, 24) for step in range(90)])
    frames = np.zeros((len(boxes), 160, 240, 3), np.uint8)
    for frame, (x, y, w, h) in zip(frames, boxes, strict=True):
        frame[y : y + h, x : x + w] = 255
    is_unoccluded = np.arange(len(boxes)) > 2
    videos = [
        ("block", "test", frames, [(0, 1.0 * boxes, is_unoccluded)]),
        ("empty", "test", 0 * frames, [(0, boxes, is_unoccluded)]),
    ]
    return clips.load_clips(tmp_path / "cache", videos)


def test_run_starts_where_the_target_is_unoccluded(block_and_blank):
    block = block_and_blank[0]
    assert (clips.slice_clip(block, np.s_[:], 10).ground_truth == block.ground_truth[3:13]).all()
    assert clips.slice_clip(block, np.s_[:3], 10) is None


def test_real_and_absence_scenarios_match_their_labels(block_and_blank):
    block, blank = block_and_blank
    checked_types, jumps = set(), []
    for scenario in scenarios.create_scenarios(block, [blank], Random(0), 12):
        if scenario.scenario_type in ("real", "inpainted", "scene change"):
            scenario = scenarios.prepend_warm_up(scenario, Random(len(jumps)))
            checked_types.add(scenario.scenario_type)
            for (luma, *_), box in zip(scenario.frames, scenario.ground_truth, strict=True):
                bounds = cv2.boundingRect(np.uint8(luma > 128))
                np.testing.assert_allclose(bounds, np.nan_to_num(box), atol=1)
            visible = scenario.ground_truth[np.isfinite(scenario.ground_truth[:, 0])]
            jumps.append(abs(np.diff(visible[:, 0])).max())
    assert len(checked_types) == 3 and max(jumps) > 48
