# What each frame spends its time on. A frame evaluates at most two search regions, and does at most
# one maintenance task, which keeps the slowest frame near the mean.
#
#   LOCKED -> RECENT_LOSS -> LOCAL_SEARCH -> GLOBAL_SEARCH, at its two sizes in turn
#      ^------------------- a candidate is accepted, in any phase

cimport cython


cdef enum SearchPhase:
    LOCKED  # the target was accepted in the previous frame
    RECENT_LOSS  # the prediction, and a local proposal too if it scores well, to absorb a jolt
    LOCAL_SEARCH  # the best candidate and a local proposal, in turn
    # The same, but most proposals are from the whole frame. A wrong size may have caused the loss.
    GLOBAL_SEARCH_INITIAL_SIZE
    GLOBAL_SEARCH_RECENT_SIZE

cdef enum ProposalScope:
    NO_PROPOSAL, LOCAL_PROPOSAL, GLOBAL_PROPOSAL

cdef enum MaintenanceTask:
    NO_TASK, UPDATE_FILTER, SCAN_DISTRACTORS, EMBED_DISTRACTOR


cdef struct SearchPlan:
    bint evaluates_prediction  # the best candidate or, without one, the motion model's box
    bint scans_tiles  # for a later global proposal
    ProposalScope proposal_scope


@cython.final
cdef class SearchSchedule:
    cdef bint has_redetection
    cdef SearchPhase phase
    cdef int remaining_frames  # of the phase
    cdef bint is_proposal_turn
    cdef int remaining_global_proposals  # until the next local one
    cdef int frames_since_filter_update, frames_since_scan

    cdef void reset(self) noexcept nogil
    cdef void enter_phase(self, SearchPhase phase) noexcept nogil
    # Returns whether a new phase begins.
    cdef bint record_miss(self) noexcept nogil
    # Call once a frame. `has_prediction` is false if there is no candidate and no recent motion.
    cdef SearchPlan plan_frame(self, bint has_prediction) noexcept nogil
    # Call once for each frame in which the target is tracked.
    cdef void record_tracked_frame(self) noexcept nogil
    cdef MaintenanceTask select_task(self, bint is_confident) noexcept nogil
