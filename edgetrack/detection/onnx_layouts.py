"""Identifies and decodes the output layouts of ONNX detectors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[Any]
# Boxes (n, 4) as (x, y, w, h) in pixels of the network's input, scores (n,) and class ids (n,).
Candidates = tuple[Tensor, Tensor, Tensor]

_YOLO_MIN_SCORE, _FASTESTDET_MIN_SCORE = 0.25, 0.65
_FASTESTDET_STRIDE = 16
_YOLO_STRIDES, _YOLOV5_ANCHOR_COUNT = (8, 16, 32), 3
_COCO_CLASS_COUNT = 80


class OutputLayout(NamedTuple):
    """How to run a model, and how to `decode` its first output without the batch dimension."""

    decode: Callable[[Tensor], Candidates]
    class_count: int | None
    default_min_score: float = _YOLO_MIN_SCORE
    is_letterboxed_rgb: bool = True  # otherwise BGR, stretched to the input size


def identify_layout(
    outputs: Sequence[Tensor], input_size: tuple[int, int], named_class_count: int
) -> OutputLayout:
    """Returns the layout of `outputs`, from one run at `input_size` (width, height).

    `named_class_count` is 0 if the model has no class names. Raises ValueError if it is unknown.
    """
    output, layout = outputs[0], None
    grid = tuple(size // _FASTESTDET_STRIDE for size in input_size[::-1])
    if len(outputs) == 1 and output.shape[2:] == grid and output.shape[1] > 5:
        if _are_probabilities(output[0, 0]) and _are_probabilities(output[0, 5:]):
            decode = partial(_decode_fastestdet, input_size=input_size)
            layout = OutputLayout(decode, output.shape[1] - 5, _FASTESTDET_MIN_SCORE, False)
    elif output.ndim == 3 and output.size and (len(outputs) == 1 or named_class_count):
        layout = _identify_yolo_layout(output[0], input_size, named_class_count)
    if layout is None:
        shapes = ", ".join(str(tensor.shape) for tensor in outputs)
        raise ValueError(
            f"its output layout, {shapes}, is unknown. Known layouts are (1, 4 + classes, n) of "
            "YOLOv8 and 11, (1, n, 5 + classes) of YOLOv5 and 7, (1, n, 6) of YOLOv10 and 26, "
            "and FastestDet's. For another, use --acquire FILE.py:FUNCTION"
        )
    return layout


def _identify_yolo_layout(
    output: Tensor, input_size: tuple[int, int], named_class_count: int
) -> OutputLayout | None:
    cell_count = sum((input_size[0] // s) * (input_size[1] // s) for s in _YOLO_STRIDES)
    row_count, column_count = output.shape
    is_dense = row_count in (cell_count, _YOLOV5_ANCHOR_COUNT * cell_count)
    if column_count == 6 and not is_dense and (output[:, 5] % 1 == 0).all():
        return OutputLayout(_decode_corners, None) if _are_probabilities(output[:, 4]) else None
    # The channel axis is identified by the cell count, the class count, or else as the shorter.
    class_count = named_class_count or _COCO_CLASS_COUNT
    if column_count == cell_count:
        is_transposed = row_count != _YOLOV5_ANCHOR_COUNT * cell_count
    elif is_dense or column_count in (class_count + 4, class_count + 5):
        is_transposed = False
    else:
        is_transposed = row_count < column_count or row_count == class_count + 4
    rows = output.T if is_transposed else output
    if is_transposed or rows.shape[1] == class_count + 4:
        has_objectness = rows.shape[1] == named_class_count + 5 > 5
    else:
        has_objectness = row_count != cell_count or rows.shape[1] == class_count + 5
    first_class = 4 + has_objectness
    # Mask coefficients or keypoints may follow the named classes.
    class_count = named_class_count or rows.shape[1] - first_class
    if not (
        0 < class_count <= rows.shape[1] - first_class
        and _are_probabilities(rows[:, 4 : first_class + class_count])
        and rows[:, 2:4].min() >= 0  # otherwise the boxes are not decoded, as in YOLOX
    ):
        return None
    decode = partial(
        _decode_centres,
        is_transposed=is_transposed,
        has_objectness=has_objectness,
        class_count=class_count,
        scale=input_size * 2 if 0 < rows[:, :4].max() < 2 else (1, 1, 1, 1),
    )
    return OutputLayout(decode, class_count)


def _are_probabilities(values: Tensor) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1.001)


def _decode_corners(output: Tensor) -> Candidates:
    boxes = np.hstack([output[:, :2], output[:, 2:4] - output[:, :2]])
    return boxes, output[:, 4], output[:, 5].astype(int)


def _decode_centres(
    output: Tensor,
    is_transposed: bool,
    has_objectness: bool,
    class_count: int,
    scale: tuple[int, ...],
) -> Candidates:
    rows = output.T if is_transposed else output
    class_scores = rows[:, 4 + has_objectness :][:, :class_count]
    scores = class_scores.max(axis=1) * (rows[:, 4] if has_objectness else 1)
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]]) * scale
    return boxes, scores, class_scores.argmax(axis=1)


def _decode_fastestdet(output: Tensor, input_size: tuple[int, int]) -> Candidates:
    cells = output.reshape(len(output), -1).T
    row, column = np.divmod(np.arange(len(cells)), output.shape[2])
    centres = (np.tanh(cells[:, 1:3]) + np.column_stack([column, row])) * _FASTESTDET_STRIDE
    sizes = input_size / (1 + np.exp(-cells[:, 3:5]))
    scores = cells[:, 0] ** 0.6 * cells[:, 5:].max(axis=1) ** 0.4
    return np.hstack([centres - sizes / 2, sizes]), scores, cells[:, 5:].argmax(axis=1)
