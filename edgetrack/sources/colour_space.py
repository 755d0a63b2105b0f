"""YUV colour spaces, and conversion to limited-range BT.601, which every output uses."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgetrack.tracking.pixel_formats import Planes

# The luma weights of red and blue, by the matrix coefficients' code in ITU-T H.273.
_LUMA_WEIGHTS = {
    1: (0.2126, 0.0722),  # BT.709
    4: (0.30, 0.11),  # FCC
    6: (0.299, 0.114),  # BT.601
    7: (0.212, 0.087),  # SMPTE 240M
    9: (0.2627, 0.0593),  # BT.2020
}
_BT601_CODE = 6
_CHROMA_OFFSET = 128


class ColourSpace(NamedTuple):
    """How a frame's Y, U and V samples encode RGB. The default is limited-range BT.601."""

    matrix_code: int = _BT601_CODE
    is_full_range: bool = False

    @classmethod
    def from_tags(cls, matrix_code: int, is_full_range: bool) -> "ColourSpace":
        """`matrix_code` is ITU-T H.273's. An unspecified one means BT.601, as in FFmpeg."""
        return cls(matrix_code if matrix_code in _LUMA_WEIGHTS else _BT601_CODE, is_full_range)

    @property
    def black_level(self) -> int:
        return 0 if self.is_full_range else 16

    def compute_encoding_matrix(self) -> NDArray[np.float64]:
        """Returns the 3x3 matrix from RGB in [0, 1] to 8-bit Y, U and V, without their offsets."""
        red, blue = _LUMA_WEIGHTS[self.matrix_code]
        luma = np.array([red, 1 - red - blue, blue])
        luma_range, chroma_range = (255, 255) if self.is_full_range else (219, 224)
        u = (np.array([0, 0, 1]) - luma) / (2 * (1 - blue))
        v = (np.array([1, 0, 0]) - luma) / (2 * (1 - red))
        return np.array([luma * luma_range, u * chroma_range, v * chroma_range])


BT601 = ColourSpace()


def convert_to_bt601(planes: Planes, colour_space: ColourSpace, output_planes: Planes) -> None:
    """Writes limited-range BT.601 to `output_planes`, which may be `planes` themselves.

    Both are Y of shape (h, w), and U and V of shape (ceil(h / 2), ceil(w / 2)). The pixels in each
    row of `output_planes` must be contiguous.
    """
    from edgetrack.utils.opencv import cv2

    luma, u, v = planes[0], np.ascontiguousarray(planes[1]), np.ascontiguousarray(planes[2])
    matrix = _compute_conversion_matrix(colour_space)
    # Each row's chroma terms, centred on 128. Luma contributes nothing to the new chroma.
    luma_correction, output_planes[1][...], output_planes[2][...] = [
        cv2.addWeighted(u, u_gain, v, v_gain, _CHROMA_OFFSET * (1 - u_gain - v_gain))
        for _, u_gain, v_gain in matrix
    ]
    # Interleaving doubles the width ten times faster than cv2.resize. Two rows share each result.
    luma_correction = cv2.merge([luma_correction] * 2).reshape(len(u), -1)[:, : luma.shape[1]]
    luma_gain = matrix[0][0]
    offset = BT601.black_level - luma_gain * colour_space.black_level - _CHROMA_OFFSET
    for first_row in range(min(len(luma), 2)):
        rows, output_rows = luma[first_row::2], output_planes[0][first_row::2]
        cv2.addWeighted(rows, luma_gain, luma_correction[: len(rows)], 1, offset, output_rows)


@cache
def _compute_conversion_matrix(colour_space: ColourSpace) -> list[list[float]]:
    decoding_matrix = np.linalg.inv(colour_space.compute_encoding_matrix())
    matrix: list[list[float]] = (BT601.compute_encoding_matrix() @ decoding_matrix).tolist()
    return matrix
