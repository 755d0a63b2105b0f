"""Bounding rectangles of a target's SLIC superpixels (Achanta et al.)."""

import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import slic

_SUPERPIXEL_COUNT = 25
_COMPACTNESS = 0.3  # for channels that SLIC has normalised to [0, 1]
_ITERATIONS = 4


def compute_superpixel_rects(image: NDArray[np.float32]) -> list[list[int]]:
    """Returns (left, top, right, bottom) of each superpixel of a (rows, columns, 3) image."""
    labels = slic(
        image, _SUPERPIXEL_COUNT, _COMPACTNESS, _ITERATIONS, convert2lab=False, start_label=0
    )
    masks = labels == np.unique(labels)[:, None, None]
    spans = masks.any(axis=1), masks.any(axis=2)
    starts = [occupied.argmax(axis=1) for occupied in spans]
    stops = [occupied.shape[1] - occupied[:, ::-1].argmax(axis=1) for occupied in spans]
    rects: list[list[int]] = np.transpose(starts + stops).tolist()
    return rects
