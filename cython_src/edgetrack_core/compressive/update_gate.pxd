# Two gates that decide whether a frame is reliable enough for a model update.

cimport cython


# MSCT's feedback (Chen et al., end of Section 2.2), from the best response C and its drop.
@cython.final
cdef class ResponseGate:
    cdef float high_threshold, low_threshold, max_drop  # as fractions of `baseline`
    cdef float baseline, previous

    cdef void reset(self) noexcept nogil
    cdef bint allows_update(self, float response) noexcept nogil


# PLCT's feedback (Eq. 15), from the deviation of the scale ratio from its mean.
@cython.final
cdef class ScaleGate:
    cdef float high_threshold, low_threshold  # tau
    cdef float deviation_unit  # the difference of ratios that is a deviation of 1
    cdef float mean_ratio
    cdef int count

    cdef void reset(self) noexcept nogil
    # The factor, from 0 to 1, to apply to the learning rate.
    cdef float compute_rate_factor(self, float ratio) noexcept nogil
