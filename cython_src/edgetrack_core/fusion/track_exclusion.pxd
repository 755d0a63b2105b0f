# Mutual exclusion between tracks, so that no two of them converge on one object.

cimport cython

from ..base.geometry cimport CentreBox
from ..base.memory cimport Memory


cdef struct OccupiedBox:
    CentreBox box  # zero width while the target is not tracked
    float score


@cython.final
cdef class TrackExclusion:
    cdef readonly Memory memory
    cdef OccupiedBox* occupied_boxes
    cdef int capacity

    # Whether another track has priority over `candidate`. A track that `is_entering` the position
    # yields to one that is already there; otherwise the higher score has priority.
    cdef bint is_occupied(
        self, int slot_index, OccupiedBox candidate, bint is_entering
    ) noexcept nogil
