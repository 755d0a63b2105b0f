"""A cheap appearance descriptor for re-identification: colour histograms of horizontal stripes."""

import numpy as np

from edgetrack.tracking.boxes import FloatArray
from edgetrack.tracking.pixel_formats import Pixels, Planes

_STRIPE_COUNT, _ROW_COUNT, _COLUMN_COUNT = 3, 24, 8
_LUMA_BIN_COUNT, _CHROMA_BIN_COUNT = 6, 3  # for each of U and V: below neutral, neutral, above
_BIN_COUNT = _LUMA_BIN_COUNT * _CHROMA_BIN_COUNT**2
_NEUTRAL_CHROMA = 3.5  # levels
_SAMPLE_COUNT = _ROW_COUNT * _COLUMN_COUNT
# For a single box the time is that of the NumPy calls, so tables replace most of the arithmetic.
_LUMA_EDGES = 256 * (np.arange(1, _LUMA_BIN_COUNT) / _LUMA_BIN_COUNT) ** 2
_COUNT_TO_ROOT = np.sqrt(np.arange(_SAMPLE_COUNT + 1) / _SAMPLE_COUNT)
# From (x, y, w, h) to the sampled rows, then columns. They omit the margins, mostly background.
_BOX_TO_GRID = np.array(
    [(0, 1, 0, 0.1 + 0.8 * (row + 0.5) / _ROW_COUNT) for row in range(_ROW_COUNT)]
    + [(1, 0, 0.25 + 0.5 * (column + 0.5) / _COLUMN_COUNT, 0) for column in range(_COLUMN_COUNT)]
).T
_BGR_TO_YUV = np.array([[0.114, 0.5, -0.081], [0.587, -0.331, -0.419], [0.299, -0.169, 0.5]])


def compute_descriptors(planes: Planes, boxes: FloatArray) -> FloatArray:
    """Returns one unit vector for each of `boxes`, an (n, 4) array of (x, y, w, h) in pixels.

    The dot product of two is their Bhattacharyya coefficient, from 0 to 1.
    """
    height, width = planes[0].shape[:2]
    grid = np.maximum(boxes.dot(_BOX_TO_GRID), 0).astype(np.intp)
    rows = np.minimum(grid[:, :_ROW_COUNT, None], height - 1)
    columns = np.minimum(grid[:, None, _ROW_COUNT:], width - 1)
    samples = planes[0][rows, columns]
    if samples.ndim == 4:
        yuv = samples[..., :3].reshape(-1, 3).dot(_BGR_TO_YUV)
        luma, chroma, neutral = yuv[:, 0], [yuv[:, 1], yuv[:, 2]], 0
    else:
        luma = samples if samples.itemsize == 1 else _convert_to_8_bits(samples, planes[0])
        neutral = 128
        chroma = [
            plane[rows * len(plane) // height, columns * plane.shape[1] // width]
            for plane in planes[1:]
        ]
    bins = _LUMA_EDGES.searchsorted(luma, "right")
    chroma_edges = np.array([neutral - _NEUTRAL_CHROMA, neutral + _NEUTRAL_CHROMA])
    for channel in chroma:
        bins = bins * _CHROMA_BIN_COUNT + chroma_edges.searchsorted(channel)
    # Each stripe of each box has its own range of bins.
    total_bin_count = len(boxes) * _STRIPE_COUNT * _BIN_COUNT
    bins = bins.reshape(-1, _SAMPLE_COUNT // _STRIPE_COUNT)
    bins += np.arange(0, total_bin_count, _BIN_COUNT)[:, None]
    counts = np.bincount(bins.ravel(), minlength=total_bin_count)
    return _COUNT_TO_ROOT.take(counts).reshape(-1, _STRIPE_COUNT * _BIN_COUNT)


def blend_descriptors(average: FloatArray, descriptor: FloatArray, rate: float) -> FloatArray:
    """Returns the moving `average` after a step of `rate`, from 0 to 1, towards `descriptor`."""
    return np.asarray(np.sqrt((1 - rate) * average**2 + rate * descriptor**2))


def _convert_to_8_bits(samples: Pixels, plane: Pixels) -> FloatArray:
    """Scales by the statistics of the whole 16-bit `plane`, whose offset drifts."""
    grid = plane[:: max(len(plane) // 16, 1), :: max(plane.shape[1] // 16, 1)]
    return np.asarray(np.clip(64 + 32 * (samples - grid.mean()) / (grid.std() + 1), 0, 255))
