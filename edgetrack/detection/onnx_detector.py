"""An object detector from an ONNX file, run by OpenCV's DNN module."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgetrack.detection.coco_classes import COCO_CLASS_NAMES
from edgetrack.detection.onnx_layouts import Tensor, identify_layout
from edgetrack.detection.onnx_metadata import parse_metadata
from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.tracking.result import MAX_LABEL_LENGTH
from edgetrack.utils.opencv import cv2

_MAX_MODEL_BYTES = 1 << 30
_DEFAULT_INPUT_SIZE, _MAX_INPUT_SIZE = 640, 4096  # pixels
_PADDING_LEVEL = 114  # as in YOLO's training
_NMS_IOU = 0.45
_MAX_NMS_CANDIDATES = 3000


class OnnxDetector:
    """Loads the model at `path`, or raises ValueError with the cause.

    `min_score`, from 0 to 1, replaces the default threshold of the model's layout.
    """

    def __init__(self, path: Path, min_score: float | None = None) -> None:
        try:
            if path.stat().st_size > _MAX_MODEL_BYTES or not path.is_file():
                raise ValueError("it is not a regular file of at most 1 GiB")
            metadata = parse_metadata(path.read_bytes())
            self._input_size = _get_input_size(metadata.input_shapes)
            self._network = cv2.dnn.readNetFromONNX(str(path))
            blank = np.full((*self._input_size[::-1], 3), _PADDING_LEVEL, np.uint8)
            outputs = self._run_network(blank, swap_channels=False)
            self._layout = identify_layout(outputs, self._input_size, len(metadata.class_names))
        except OSError as error:
            raise ValueError(f"cannot read the model {path}: {error.strerror}") from None
        except cv2.error as error:
            cause = " ".join(str(error).split())
            raise ValueError(f"OpenCV cannot run the model {path}: {cause}") from None
        except ValueError as error:
            raise ValueError(f"cannot use the model {path}: {error}") from None
        self._min_score = self._layout.default_min_score if min_score is None else min_score
        self._class_names = metadata.class_names
        if not self._class_names and self._layout.class_count == len(COCO_CLASS_NAMES):
            self._class_names = dict(enumerate(COCO_CLASS_NAMES))

    def detect(self, image: Pixels) -> list[tuple[list[float], float, str]]:
        """Returns ((x, y, w, h) in pixels, score, label) for each object in a BGR `image`."""
        size, input_size = np.array(image.shape[1::-1]), np.array(self._input_size)
        scaled_size = input_size
        if self._layout.is_letterboxed_rgb:
            scaled_size = np.maximum(np.rint(size * (input_size / size).min()), 1).astype(int)
        (left, top), (width, height) = (input_size - scaled_size) // 2, scaled_size.tolist()
        padded = np.full((*self._input_size[::-1], 3), _PADDING_LEVEL, np.uint8)
        padded[top : top + height, left : left + width] = cv2.resize(image, (width, height))
        output = self._run_network(padded, self._layout.is_letterboxed_rgb)[0][0]
        boxes, scores, class_ids = self._layout.decode(output)
        best = np.argsort(-scores, kind="stable")[:_MAX_NMS_CANDIDATES]
        best = best[scores[best] >= self._min_score]
        boxes = (boxes[best] - (left, top, 0, 0)) * np.tile(size / scaled_size, 2)
        return [
            (boxes[index].tolist(), float(scores[best[index]]), self._get_label(class_id))
            for class_id in np.unique(class_ids[best]).tolist()
            for index in _suppress_overlaps(boxes, scores[best], class_ids[best] == class_id)
        ]

    def _run_network(self, image: Tensor, swap_channels: bool) -> Sequence[Tensor]:
        self._network.setInput(cv2.dnn.blobFromImage(image, 1 / 255, swapRB=swap_channels))
        outputs = self._network.forward(self._network.getUnconnectedOutLayersNames())
        return sorted(outputs, key=lambda output: output.ndim != 3)  # boxes before mask prototypes

    def _get_label(self, class_id: int) -> str:
        name = self._class_names.get(class_id, str(class_id))
        return "".join(filter(str.isprintable, name))[:MAX_LABEL_LENGTH]


def _suppress_overlaps(boxes: Tensor, scores: Tensor, mask: Tensor) -> list[int]:
    """Returns the indices that non-maximum suppression retains, of those where `mask` is set."""
    indices = np.flatnonzero(mask)
    retained = cv2.dnn.NMSBoxes(boxes[indices].tolist(), scores[indices].tolist(), 0, _NMS_IOU)
    return [int(indices[index]) for index in np.ravel(retained)]


def _get_input_size(input_shapes: Sequence[tuple[int, ...]]) -> tuple[int, int]:
    match input_shapes:
        case [(0 | 1, 0 | 3, height, width)] if max(width, height) <= _MAX_INPUT_SIZE:
            return width or _DEFAULT_INPUT_SIZE, height or _DEFAULT_INPUT_SIZE
    raise ValueError(
        f"its input layout, {', '.join(map(str, input_shapes))}, is unknown: expected one image "
        f"of shape (1, 3, height, width), at most {_MAX_INPUT_SIZE} pixels in each dimension"
    )
