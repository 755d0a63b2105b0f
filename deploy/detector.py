"""A detector for `--acquire detector.py:detect`: FastestDet, by Xuehao Ma, through cv2.dnn.

It shows how to wrap a model. This one also runs without code, as `--acquire fastestdet.onnx`.
Put fastestdet.onnx beside this file, or name it in $EDGETRACK_DETECTOR_MODEL.
"""

import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np

MODEL = os.environ.get("EDGETRACK_DETECTOR_MODEL", Path(__file__).with_name("fastestdet.onnx"))
INPUT_SIZE, MIN_SCORE, NMS_IOU = 352, 0.65, 0.45
# The first of COCO's 80 classes. Any other is labelled by its number.
CLASS_NAMES = dict(
    enumerate(["person", "bicycle", "car", "motorcycle", "airplane", "bus", "train"])
)
CLASS_NAMES |= {7: "truck", 8: "boat", 14: "bird", 15: "cat", 16: "dog", 17: "horse"}

cv2.setNumThreads(1)  # The other cores are for the camera and the tracker.
network = cv2.dnn.readNet(str(MODEL))


def detect(frame: Any) -> list[tuple[list[float], float, str]]:
    """Takes a BGR frame, and returns ((x, y, w, h) in pixels, score, label) for each object."""
    network.setInput(cv2.dnn.blobFromImage(frame, 1 / 255, (INPUT_SIZE, INPUT_SIZE)))
    maps = network.forward()[0]
    scores = maps[0] ** 0.6 * maps[5:].max(axis=0) ** 0.4
    rows, columns = np.nonzero(scores > MIN_SCORE)
    cells, size = maps[:, rows, columns].T, frame.shape[1::-1]
    centres = (np.tanh(cells[:, 1:3]) + np.column_stack([columns, rows])) / len(scores) * size
    sizes = size / (1 + np.exp(-cells[:, 3:5]))
    boxes, class_ids = np.hstack([centres - sizes / 2, sizes]).tolist(), cells[:, 5:].argmax(axis=1)
    cell_scores = scores[rows, columns].tolist()
    retained = cv2.dnn.NMSBoxesBatched(boxes, cell_scores, class_ids.tolist(), MIN_SCORE, NMS_IOU)
    return [
        (boxes[i], cell_scores[i], CLASS_NAMES.get(class_ids[i], f"class {class_ids[i]}"))
        for i in retained
    ]
