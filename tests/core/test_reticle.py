"""The detection and inpainting of a burnt-in reticle."""

import cv2
import numpy as np
import pytest
from core_probes.imaging import remove_reticle
from synthetic_scenes import BACKGROUND

from edgetrack import Box, Tracker
from edgetrack.tracking.boxes import compute_iou

X, Y = 160, 120
TARGET = (X, Y, 24, 12)  # centre and size
WHITE, BLACK, GREEN = (255, 255, 255), (0, 0, 0), (0, 255, 0)
# Each is a list of (colour, thickness), drawn in turn.
STYLES = {
    "outlined": [(BLACK, 3), (WHITE, 1)],
    "white": [(WHITE, 1)],
    "thick": [(WHITE, 2)],
    "black": [(BLACK, 1)],
    "green": [(GREEN, 1)],
}
CROSS = [((-14, 0), (14, 0)), ((0, -14), (0, 14))]
OPEN_CROSS = [((-20, 0), (-5, 0)), ((5, 0), (20, 0)), ((0, -20), (0, -5)), ((0, 5), (0, 20))]
SKY = cv2.convertScaleAbs(BACKGROUND, alpha=0.3, beta=100)


def draw_reticle(frame, lines, style):
    frame = frame.copy()
    for colour, thickness in STYLES[style]:
        for line in lines:
            cv2.line(frame, *np.add(line, (X, Y)).tolist(), colour, thickness)
    return frame


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("lines", [CROSS, OPEN_CROSS], ids=["cross", "open"])
def test_inpainted_reticle_matches_clean_frame(lines, style):
    _, expected = remove_reticle((SKY,), TARGET, 64)
    stroke_count, luma = remove_reticle((draw_reticle(SKY, lines, style),), TARGET, 64)
    assert stroke_count == len(lines)
    assert cv2.absdiff(luma, expected).max() < 16


def test_target_that_is_a_thin_line_is_not_inpainted():
    frame = draw_reticle(SKY, CROSS[:1], "thick")
    assert remove_reticle((frame,), (X, Y, 32, 6), 64)[0] == 0


@pytest.mark.parametrize("height", [1, 9, 17])
def test_frame_with_few_rows_is_scanned_within_bounds(height):
    frame = np.zeros((height, 40), np.uint8)
    frame[::2] = 255
    assert remove_reticle((frame,), (20, height / 2, 20, height), 64)[0] <= 1


@pytest.mark.parametrize("start_x", [X, X - 60], ids=["starts under it", "moves under it"])
@pytest.mark.parametrize("style", ["outlined", "white"])
def test_target_that_leaves_reticle_is_followed(style, start_x):
    """As with a gimbal, which holds the target under the reticle for a long time."""
    positions = [*range(start_x, X, 2), *[X] * 90, *range(X, X + 80, 2)]
    frames = [
        draw_reticle(cv2.ellipse(SKY.copy(), ((x, Y), (24, 12), 0), (60,) * 3, -1), CROSS, style)
        for x in positions
    ]
    tracker = Tracker()
    tracker.init(frames[0], (start_x - 12, Y - 6, 24, 12))
    *_, result = map(tracker.update, frames[1:])
    assert result.state == "tracking"
    assert compute_iou(result.box, Box(positions[-1] - 12, Y - 6, 24, 12)) > 0.6
