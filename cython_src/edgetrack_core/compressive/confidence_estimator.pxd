# Confidence and track state, which the papers do not define. Their classifier adapts quickly to any
# content of the box, so its response cannot detect target loss. This keeps a separate template of
# compressive features, updated only while the box matches it. It never moves the box.

cimport cython

from ..base.base_tracker cimport TrackState
from ..base.memory cimport Memory


@cython.final
cdef class ConfidenceEstimator:
    cdef int feature_count
    cdef float* template
    cdef float baseline  # EMA of the correlation while tracking
    cdef float missed_time  # frames since the target was last tracked
    cdef float confidence  # at least 0.5 if and only if tracking

    cdef void reset(self, const float* features) noexcept nogil
    cdef TrackState update_confidence(
        self, const float* features, bint is_blank, float elapsed
    ) noexcept nogil
