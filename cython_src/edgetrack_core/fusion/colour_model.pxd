# EMA colour histograms of the target and its surroundings, each normalised by its area. The
# target's histogram decays towards an anchor, which bounds its drift.

cimport cython
from libc.stdint cimport uint8_t

from ..base.geometry cimport CentreBox
from ..imaging.colours cimport ColourMap


@cython.final
cdef class ColourModel:
    cdef float* object_histogram
    cdef uint8_t* anchor_histogram  # 255 times the square root of each bin
    cdef float* surround_histogram
    cdef uint8_t* table  # target likelihood of each colour bin, from 0 to 255

    # `box` is in the coordinates of the patch that `colours` has quantised.
    cdef void update(self, ColourMap colours, CentreBox box, float learning_rate) noexcept nogil
    # Moves the anchor the fraction `rate` of the way to the target's current histogram.
    cdef void update_anchor(self, float rate) noexcept nogil
    cdef void relax_to_anchor(self, float rate) noexcept nogil  # takes effect at the next `update`
