from ..base.geometry cimport CentreBox, Rect
from .compressive_tracker cimport CompressiveTracker
from .parts_model cimport PartsModel
from .score_map cimport ScoreMap
from .update_gate cimport ResponseGate


cdef struct ScoredWindow:
    CentreBox window
    float response, score  # H, and Eq. 6


cdef class Oot(CompressiveTracker):
    cdef ScoreMap score_map
    cdef PartsModel parts
    cdef ResponseGate response_gate
    cdef Rect* pool  # the superpixels, in cells of the window
    cdef int pool_size, frames_to_refill
    cdef float distance_weight, parts_weight
    cdef bint use_wide_search

    cdef object get_window_image(self)
    cdef ScoredWindow localise_target(
        self, CentreBox centre, int rows, CentreBox previous, float distance_weight
    ) noexcept nogil
    cdef ScoredWindow search_full_patch(self, CentreBox previous) noexcept nogil
    cdef void replace_parts(self, CentreBox window) noexcept nogil
