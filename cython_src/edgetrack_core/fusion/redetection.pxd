# Chooses where to search for a missing target, and records the distractors round a tracked one.

cimport cython

from ..base.frame cimport Frame
from ..base.geometry cimport AffineTransform, CentreBox
from .appearance_model cimport AppearanceModel
from .proposal_generator cimport ProposalGenerator

cdef enum:
    RECENT_PROPOSAL_COUNT = 16
    MAX_DISTRACTOR_POSITIONS = 8


cdef struct Distractor:
    CentreBox box
    float score_ratio  # its score in a scan, over the target's


@cython.final
cdef class Redetector:
    cdef ProposalGenerator generator
    cdef AppearanceModel appearance
    cdef CentreBox* recent_proposals  # a ring buffer; penalised, so that others get their turn
    cdef Distractor* distractors
    cdef int distractor_count, pending_embedding_count
    cdef unsigned int proposal_count, tile_count, embedding_count
    cdef CentreBox best_proposal  # of the tiles scanned since the last global proposal
    cdef float best_proposal_score
    cdef float normalised_speed  # the target's, in box sizes a frame
    cdef float target_score  # at the last distractor scan
    cdef float proposal_score_ratio  # the last proposal's score, over that
    cdef float distractor_score_ema  # of the best distractor's score ratio

    cdef void reset(self) noexcept nogil
    # While the target is tracked: records the positions round it that score most like it.
    cdef void scan_distractors(
        self, const Frame* frame, CentreBox target, int embedding_count
    ) noexcept nogil
    # Embeds `embedding_count` of those, once.
    cdef void embed_distractors(self, const Frame* frame, CentreBox target) noexcept nogil
    # While it is missing: scans the frame's next tiles, for a later global proposal.
    cdef void scan_next_tiles(self, const Frame* frame, CentreBox expected) noexcept nogil
    # The best position round `expected` if `is_local`, other than `excluded` (which may be NULL).
    # Otherwise the best in the tiles scanned so far.
    cdef CentreBox propose_box(
        self, const Frame* frame, CentreBox expected, bint is_local, float time_since_update,
        const CentreBox* excluded
    ) noexcept nogil
    cdef void reset_best_proposal(self) noexcept nogil
    # The score ratio of the distractor at this position, or 0.
    cdef float get_distractor_score_ratio(self, CentreBox box) noexcept nogil
    cdef void apply_camera_motion(self, const AffineTransform* motion) noexcept nogil

    cdef void scan_tile(
        self, const Frame* frame, CentreBox box, float distance_penalty
    ) noexcept nogil
    cdef float find_new_proposal(self, CentreBox* proposal) noexcept nogil
