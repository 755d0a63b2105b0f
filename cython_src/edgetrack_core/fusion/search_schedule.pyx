"""The phases of the search for a missing target, and the maintenance of a tracked one."""

cimport cython

cdef enum:
    GLOBAL_PROPOSALS_PER_LOCAL = 3
    FILTER_UPDATE_INTERVAL = 4  # frames
    DISTRACTOR_SCAN_INTERVAL = 12
    MAX_DISTRACTOR_AGE = 2  # frames after a scan in which its positions still hold

# By `SearchPhase`.
cdef int[5] PHASE_LENGTHS = [1, 2, 7, 10, 10]
cdef SearchPhase[5] NEXT_PHASES = [
    RECENT_LOSS, LOCAL_SEARCH, GLOBAL_SEARCH_INITIAL_SIZE, GLOBAL_SEARCH_RECENT_SIZE,
    GLOBAL_SEARCH_INITIAL_SIZE,
]


@cython.final
cdef class SearchSchedule:
    def __init__(self, bint has_redetection):
        self.has_redetection = has_redetection

    cdef void reset(self) noexcept nogil:
        self.frames_since_filter_update = self.frames_since_scan = 0
        self.remaining_global_proposals = GLOBAL_PROPOSALS_PER_LOCAL
        self.enter_phase(LOCKED)

    cdef void enter_phase(self, SearchPhase phase) noexcept nogil:
        self.phase, self.remaining_frames = phase, PHASE_LENGTHS[<int>phase]
        if phase <= RECENT_LOSS:
            self.is_proposal_turn = False

    cdef bint record_miss(self) noexcept nogil:
        self.remaining_frames -= 1
        if self.remaining_frames > 0:
            return False
        self.enter_phase(NEXT_PHASES[<int>self.phase])
        return True

    cdef SearchPlan plan_frame(self, bint has_prediction) noexcept nogil:
        if not self.has_redetection:
            return SearchPlan(True, False, NO_PROPOSAL)
        if self.phase <= RECENT_LOSS:
            return SearchPlan(True, False, LOCAL_PROPOSAL)
        self.is_proposal_turn = not self.is_proposal_turn
        if has_prediction and not self.is_proposal_turn:
            return SearchPlan(True, self.phase > LOCAL_SEARCH, NO_PROPOSAL)
        if self.phase > LOCAL_SEARCH and self.remaining_global_proposals > 0:
            self.remaining_global_proposals -= 1
            return SearchPlan(False, False, GLOBAL_PROPOSAL)
        self.remaining_global_proposals = GLOBAL_PROPOSALS_PER_LOCAL
        return SearchPlan(False, False, LOCAL_PROPOSAL)

    cdef void record_tracked_frame(self) noexcept nogil:
        self.enter_phase(LOCKED)
        self.frames_since_filter_update += 1
        self.frames_since_scan = min(self.frames_since_scan + 1, DISTRACTOR_SCAN_INTERVAL)

    cdef MaintenanceTask select_task(self, bint is_confident) noexcept nogil:
        """The caller resets `frames_since_filter_update`, which weights that update."""
        if self.frames_since_filter_update >= FILTER_UPDATE_INTERVAL:
            return UPDATE_FILTER
        if is_confident and self.frames_since_scan >= DISTRACTOR_SCAN_INTERVAL:
            self.frames_since_scan = 0
            return SCAN_DISTRACTORS
        if is_confident and self.frames_since_scan <= MAX_DISTRACTOR_AGE:
            return EMBED_DISTRACTOR
        return NO_TASK
