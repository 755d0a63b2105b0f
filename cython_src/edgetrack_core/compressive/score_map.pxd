# A score map over a grid of windows in the patch, and its peak (Chen et al., Eq. 6).

cimport cython

from ..base.geometry cimport CentreBox
from .compressive_tracker cimport CompressiveTracker


@cython.final
cdef class ScoreMap:
    cdef float* scores  # scores[row * columns + column]
    cdef int columns, rows
    cdef int left, top, step  # the first window's corner and the spacing, in the patch
    cdef float peak_score  # set by `find_peak`

    # Classifier responses around `centre`, at a stride of one pixel or, if `coarse`, one cell.
    # `columns` is a multiple of LANES.
    cdef void score_windows(
        self, CompressiveTracker tracker, CentreBox centre, int columns, int rows, bint coarse
    ) noexcept nogil
    # Covers the full patch at a stride of one cell, with all scores zero.
    cdef void cover_patch(self, int patch_size) noexcept nogil
    cdef void apply_distance_penalty(self, CentreBox origin, float weight) noexcept nogil
    # The best window, with sub-pixel refinement by a parabolic fit.
    cdef CentreBox find_peak(self) noexcept nogil


cdef inline float interpolate_peak(float before, float centre, float after) noexcept nogil:
    """The offset of the parabola's vertex from `centre`, which is the largest of the three."""
    cdef float curvature = 2 * centre - before - after
    return (after - before) / (2 * curvature) if curvature > 0 else 0
