from ..base.geometry cimport CentreBox
from .compressive_tracker cimport CompressiveTracker
from .score_map cimport ScoreMap

cdef enum:
    SEARCH_SIZE = 32  # of the square search region, in patch pixels


cdef class Ct(CompressiveTracker):
    cdef ScoreMap score_map

    cdef CentreBox search_target(self, CentreBox previous) noexcept nogil
