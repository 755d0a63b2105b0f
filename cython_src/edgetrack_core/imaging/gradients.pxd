# Histograms of oriented gradients (HOG) for the 4 by 4 cells of a square patch, in 16-bit integers.
#
# A pixel's orientation selects a row of the vote table, which is scaled by the gradient magnitude
# and added as one vector. The bins are vector lanes, so there is no scatter, and the output is in
# the FFT's layout.

cimport cython
from libc.stdint cimport uint8_t, uint16_t

from ..base.memory cimport Memory

cdef enum:
    CELL_SIZE = 4
    ORIENTATIONS = 12
    MAGNITUDE_LANE = 15  # the lane that holds the sum of a cell's bins
    MAGNITUDE_UNIT = 32  # that sum, for a gradient of one grey level at every pixel


cdef struct RowBuffers:
    uint16_t* vote_offsets  # of two rows of pixels
    uint16_t* magnitudes
    uint16_t* blocks  # one row of histograms of 2 by 2 pixels
    uint16_t* pooled  # the last four such rows, pooled horizontally


@cython.final
cdef class GradientHistograms:
    cdef uint16_t* histograms
    cdef RowBuffers rows

    cdef void compute_histograms(self, const uint8_t* luma, int size) noexcept nogil
