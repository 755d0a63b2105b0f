"""Checks by appearance whether a track is still on its object, where no detection says so."""

from collections.abc import Sequence

from edgetrack.tracking.boxes import FloatArray, compute_iou, stack_boxes
from edgetrack.tracking.colour_descriptor import compute_descriptors
from edgetrack.tracking.detection_history import DetectionHistory
from edgetrack.tracking.pixel_formats import Planes, get_frame_size
from edgetrack.tracking.result import Box, Result, State
from edgetrack.tracking.track import Track

_MIN_PREDICTION_IOU, _JUMP_IOU, _CROSSING_IOU = 0.6, 0.3, 0.25
_MIN_IN_FRAME_FRACTION = 0.75
_MOVING_CONFIDENCE, _STATIC_CONFIDENCE, _BORDER_CONFIDENCE = 0.9, 0.7, 0.95
_VISIBLE_SIMILARITY, _RESUME_SIMILARITY = 0.75, 0.85  # of colour descriptors
_PRESENCE_LOGIT = 3.0  # of the network


def is_in_frame(box: Box, planes: Planes, min_fraction: float = _MIN_IN_FRAME_FRACTION) -> bool:
    """Whether at least `min_fraction` of the area of `box` is inside the frame `planes`."""
    width, height = get_frame_size(planes)
    visible_width = max(min(box.x + box.w, width) - max(box.x, 0), 0)
    visible_height = max(min(box.y + box.h, height) - max(box.y, 0), 0)
    return visible_width * visible_height >= min_fraction * box.w * box.h


def has_left_frame(result: Result, predicted_box: Box, planes: Planes) -> bool:
    """Whether an uncertain `result` is at the border, and `predicted_box` is mostly beyond it."""
    return result.confidence < _BORDER_CONFIDENCE and not (
        is_in_frame(predicted_box, planes, 0.5) or is_in_frame(result.box, planes, 0.99)
    )


def has_switched_object(
    result: Result,
    predicted_box: Box,
    descriptor: FloatArray,
    all_results: Sequence[Result],
    planes: Planes,
) -> bool:
    """Whether `result` has left `predicted_box` for another object.

    It is either uncertain and far from that box, or follows a more confident track that crosses
    it. In the second case the target's `descriptor` must match the predicted box at least as well.
    """
    iou = compute_iou(result.box, predicted_box)
    if iou < _JUMP_IOU and result.confidence < _MOVING_CONFIDENCE:
        return True
    if iou >= _MIN_PREDICTION_IOU or not any(
        other.confidence > result.confidence and compute_iou(result.box, other.box) > _CROSSING_IOU
        for other in all_results
    ):
        return False
    descriptors = compute_descriptors(planes, stack_boxes([result.box, predicted_box]))
    tracked_similarity, predicted_similarity = descriptors @ descriptor
    return bool(tracked_similarity <= predicted_similarity)


def verify_tracked_box(
    track: Track, history: DetectionHistory, box: Box, planes: Planes
) -> FloatArray | None:
    """Returns the colour descriptor of `box` if the object is visible there, or else None.

    A tracker that loses a moving object tends to lock onto the background or the frame's border,
    so the test is strict. A static object may change colour with the illumination.
    """
    is_static = history.is_static_in(box)
    if track.result.confidence <= (_STATIC_CONFIDENCE if is_static else _MOVING_CONFIDENCE):
        return None
    if not (is_static or is_in_frame(box, planes, 0.99)):
        return None
    descriptor = _compute_descriptor(planes, box)
    is_visible = descriptor @ history.descriptor > _VISIBLE_SIMILARITY or (
        is_static and track.fusion_core.compute_presence_logit(planes, box) > _PRESENCE_LOGIT
    )
    return descriptor if is_visible else None


def verify_static_box(
    track: Track, history: DetectionHistory, all_results: Sequence[Result], planes: Planes
) -> FloatArray | None:
    """As `verify_tracked_box`, for a suspended `track` and the box in which it was static."""
    box = history.static_box
    if any(
        other.state is not State.LOST and compute_iou(box, other.box) > _CROSSING_IOU
        for other in all_results
    ):
        return None
    descriptor = _compute_descriptor(planes, box)
    is_visible = (
        descriptor @ history.descriptor > _RESUME_SIMILARITY
        and track.fusion_core.compute_presence_logit(planes, box) > _PRESENCE_LOGIT
    )
    return descriptor if is_visible else None


def _compute_descriptor(planes: Planes, box: Box) -> FloatArray:
    descriptor: FloatArray = compute_descriptors(planes, stack_boxes([box]))[0]
    return descriptor
