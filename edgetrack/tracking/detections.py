"""Parses and de-duplicates a detector's output."""

import math
from bisect import bisect, insort
from collections.abc import Iterable, Sequence
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from edgetrack.tracking.boxes import (
    FloatArray,
    UnusableBoxError,
    compute_iou,
    estimate_visibilities,
    stack_boxes,
    validate_box,
)
from edgetrack.tracking.colour_descriptor import compute_descriptors
from edgetrack.tracking.pixel_formats import Planes
from edgetrack.tracking.result import MAX_LABEL_LENGTH, Box

MAX_DETECTIONS = 1024

_NO_DESCRIPTOR = np.empty(0)


class Detection(NamedTuple):
    """A validated detection. `index_in_output` is its position in the detector's output."""

    box: Box
    score: float  # from 0 to 1
    label: str | None
    index_in_output: int
    # Set by `describe_detections`.
    descriptor: FloatArray = _NO_DESCRIPTOR
    visibility: float = 1.0


def validate_label(label: object) -> None:
    """Raises TypeError or ValueError unless `label` is None or a short enough string."""
    if label is not None and not isinstance(label, str):
        raise TypeError(f"a label must be text or None, not {label!r}")
    if label and len(label) > MAX_LABEL_LENGTH:
        raise ValueError(f"a label may have {MAX_LABEL_LENGTH} characters, not {len(label)}")


def list_rows(output: Any, max_count: int = MAX_DETECTIONS) -> list[Any]:
    """Returns the rows of `output`, an iterable or an array. Raises ValueError past `max_count`."""
    if hasattr(output, "tolist") and len(output) <= max_count:  # NumPy or PyTorch
        output = output.tolist()
    rows = list(islice(output, max_count + 1))
    if len(rows) > max_count:
        raise ValueError(f"there may be {max_count} detections at most")
    return rows


def parse_detections(rows: Iterable[Any], width: int, height: int) -> list[Detection]:
    """Returns the valid `rows` in order of descending score, and skips the others.

    A row is ((x, y, w, h), score, label) or (x1, y1, x2, y2, score, class), in pixels of a frame
    of `width` by `height`. An integer class id becomes its decimal string. If no row is valid and
    one is malformed or normalised, the format is wrong: that raises TypeError or ValueError.
    """
    detections, format_error = [], None
    for index, row in enumerate(rows):
        try:
            box, score, label = _unpack_row(row)
            if math.isfinite(score):
                score = min(max(float(score), 0.0), 1.0)
                detections.append(Detection(validate_box(box, width, height), score, label, index))
        except UnusableBoxError:
            continue
        except (TypeError, ValueError, OverflowError) as error:
            error_type = TypeError if isinstance(error, TypeError) else ValueError
            format_error = format_error or error_type(
                f"detection {index} must be ((x, y, w, h), score, label) or "
                f"(x1, y1, x2, y2, score, class): {error}"
            )
    if format_error is not None and not detections:
        raise format_error
    return sorted(detections, key=lambda detection: -detection.score)


def suppress_duplicates(detections: Sequence[Detection], max_iou: float) -> list[Detection]:
    """Class-agnostic non-maximum suppression of `detections`, which are sorted by score.

    `max_iou` must be at least 0.5.
    """
    retained: list[Detection] = []
    centres: list[tuple[float, int]] = []  # the x of each retained centre and its index, sorted
    for detection in detections:
        # At an IoU of 0.5 or more, each box contains the other's centre.
        x, _, w, _ = box = detection.box
        neighbours = centres[bisect(centres, (x, 0)) : bisect(centres, (x + w, 0))]
        if not any(compute_iou(box, retained[index].box) > max_iou for _, index in neighbours):
            insort(centres, (x + w / 2, len(retained)))
            retained.append(detection)
    return retained


def describe_detections(detections: Sequence[Detection], planes: Planes) -> list[Detection]:
    """Returns `detections` with their colour descriptors in `planes`, and their visibilities."""
    boxes = stack_boxes(detection.box for detection in detections)
    descriptors, visibilities = compute_descriptors(planes, boxes), estimate_visibilities(boxes)
    return [
        Detection(*detection[:4], descriptor, visibility)
        for detection, descriptor, visibility in zip(
            detections, descriptors, visibilities.tolist(), strict=True
        )
    ]


def _unpack_row(row: Any) -> tuple[Any, Any, str | None]:
    values = tuple(row)
    if len(values) == 6:
        left, top, right, bottom, score, label = values
        box = left, top, right - left, bottom - top
    else:
        box, score, label = values
    if isinstance(label, Real) and float(label).is_integer():
        label = str(math.floor(label))
    validate_label(label)
    return box, score, label
