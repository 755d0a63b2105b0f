"""Mutual exclusion between the boxes of several tracks."""

cimport cython

from ..base.geometry cimport compute_iou, compute_normalised_distance

# IoU thresholds above which two boxes cover the same object.
cdef float ENTRY_IOU = 0.45
cdef float CONCENTRIC_ENTRY_IOU = 0.25  # lower, since re-detection tries other scales
cdef float DUPLICATE_IOU = 0.7
cdef float CONCENTRIC_DISTANCE = 0.15  # in box sizes


@cython.final
cdef class TrackExclusion:
    def __init__(self, int capacity):
        self.memory, self.capacity = Memory(), capacity
        self.memory.state.reserve(&self.occupied_boxes, capacity * sizeof(OccupiedBox))
        self.memory.commit()

    def release_slot(self, int slot_index):
        """Marks the track in `slot_index` as occupying no box."""
        self.occupied_boxes[slot_index].box.w = 0

    cdef bint is_occupied(
        self, int slot_index, OccupiedBox candidate, bint is_entering
    ) noexcept nogil:
        cdef int other
        cdef float iou
        cdef bint is_concentric
        for other in range(self.capacity):
            if other != slot_index and self.occupied_boxes[other].box.w > 0:
                iou = compute_iou(candidate.box, self.occupied_boxes[other].box)
                is_concentric = (
                    compute_normalised_distance(
                        candidate.box, self.occupied_boxes[other].box
                    ) < CONCENTRIC_DISTANCE
                )
                if is_entering and iou > (CONCENTRIC_ENTRY_IOU if is_concentric else ENTRY_IOU) or (
                    iou > DUPLICATE_IOU and self.occupied_boxes[other].score >= candidate.score
                ):
                    return True
        return False
