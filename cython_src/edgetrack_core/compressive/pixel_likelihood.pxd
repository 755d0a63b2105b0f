# PLCT's pixel-wise learner (Chen et al., Eq. 10 to 13). The importance of a rectangle is its mean
# target likelihood. Boxes are in patch coordinates.

cimport cython
from libc.stdint cimport uint8_t

from ..base.geometry cimport CentreBox
from ..imaging.colours cimport ColourMap
from .projection cimport Projection


@cython.final
cdef class PixelLikelihood:
    cdef ColourMap colours
    cdef float* probability  # P of each colour bin minus 0.5, so that 0 is "unobserved"
    cdef uint8_t* table  # the same, from 0 to 255
    cdef float* row_importance  # EMA, for each row of the measurement matrix
    cdef float* feature_weights  # the same, normalised to a mean of 1

    # Call after `colours.quantise_patch`. Both refresh the likelihood map for the methods below.
    # Eq. 12 and 13.
    cdef void update_model(self, CentreBox target, float learning_rate) noexcept nogil
    cdef void update_map(self) noexcept nogil

    cdef float compute_importance(self, CentreBox box) noexcept nogil  # Eq. 11
    cdef float compute_contrast(self, CentreBox box) noexcept nogil  # importance minus the border's
    cdef void update_feature_weights(
        self, Projection projection, CentreBox window, float learning_rate
    ) noexcept nogil
