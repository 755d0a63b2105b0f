"""Fusion's re-detection of a missing target, and its record of distractor positions."""

cimport cython

from ..base.geometry cimport clamp, compute_normalised_distance, warp_box
from ..base.memory cimport Memory
from .proposal_generator cimport get_search_tile

cdef enum:
    TILES_PER_FRAME = 2
    EMBEDDED_DISTRACTOR_COUNT = 4  # the best of a scan, which are embedded in turn

cdef float DISTANCE_PENALTY = 0.1  # for each box size; it falls with time and speed
cdef float REPEAT_PENALTY = 0.15
cdef float EXCLUSION_PENALTY = 10
cdef float MIN_SCORE_RATIO = 0.3  # of a distractor
cdef float MAX_SCORE_RATIO = 1.15  # what scores more may be the target, and the track wrong
cdef float MATCH_DISTANCE = 0.7  # box sizes
cdef float MIN_TARGET_DISTANCE = 0.9
cdef float SCORE_EMA_RATE = 0.3
# Frames of absence after which distractors expire, so that no record excludes the target for good.
cdef float DISTRACTOR_TIMEOUT = 300


@cython.final
cdef class Redetector:
    def __init__(self, Memory memory, AppearanceModel appearance):
        self.appearance, self.generator = appearance, appearance.workspace.proposal_generator
        memory.state.reserve(&self.recent_proposals, RECENT_PROPOSAL_COUNT * sizeof(CentreBox))
        memory.state.reserve(&self.distractors, MAX_DISTRACTOR_POSITIONS * sizeof(Distractor))

    cdef void reset(self) noexcept nogil:
        self.proposal_count = self.tile_count = self.embedding_count = self.distractor_count = 0
        self.distractor_score_ema, self.normalised_speed, self.target_score = 0.6, 0, 1
        self.reset_best_proposal()
        self.appearance.distractors.clear()

    cdef void scan_tile(
        self, const Frame* frame, CentreBox box, float distance_penalty
    ) noexcept nogil:
        self.generator.scan_tile(
            frame, box, self.appearance.thumbnail, self.appearance.colour_model.table,
            distance_penalty,
        )

    cdef void scan_distractors(
        self, const Frame* frame, CentreBox target, int embedding_count
    ) noexcept nogil:
        cdef CentreBox proposal = target
        cdef float score_ratio
        cdef int i
        self.scan_tile(frame, target, 0)
        self.target_score = max(self.generator.snap_to_peak(&proposal), MIN_SCORE_RATIO)
        self.generator.penalise_box(target, EXCLUSION_PENALTY)
        self.proposal_count = self.distractor_count = 0
        for i in range(MAX_DISTRACTOR_POSITIONS):
            score_ratio = self.generator.find_best_proposal(&proposal) / self.target_score
            self.generator.penalise_box(proposal, EXCLUSION_PENALTY)
            if i == 0:
                self.distractor_score_ema += SCORE_EMA_RATE * (
                    clamp(score_ratio, 0, 1.2) - self.distractor_score_ema
                )
            if (
                MIN_SCORE_RATIO < score_ratio < MAX_SCORE_RATIO
                and compute_normalised_distance(proposal, target) > MIN_TARGET_DISTANCE
            ):
                self.distractors[self.distractor_count] = Distractor(
                    proposal, min(score_ratio, <float>1)
                )
                self.distractor_count += 1
        self.pending_embedding_count = embedding_count

    cdef void embed_distractors(self, const Frame* frame, CentreBox target) noexcept nogil:
        cdef int i
        for _ in range(min(self.pending_embedding_count, self.distractor_count)):
            i = self.embedding_count % min(self.distractor_count, EMBEDDED_DISTRACTOR_COUNT)
            self.appearance.embed_distractor(frame, self.distractors[i].box, target)
            self.embedding_count += 1
        self.pending_embedding_count = 0

    cdef float find_new_proposal(self, CentreBox* proposal) noexcept nogil:
        cdef unsigned int i
        for i in range(min(self.proposal_count, <unsigned int>RECENT_PROPOSAL_COUNT)):
            self.generator.penalise_box(self.recent_proposals[i], REPEAT_PENALTY)
        return self.generator.find_best_proposal(proposal)

    cdef void scan_next_tiles(self, const Frame* frame, CentreBox expected) noexcept nogil:
        cdef CentreBox proposal
        cdef float score
        for _ in range(TILES_PER_FRAME):
            self.scan_tile(frame, get_search_tile(frame, expected, self.tile_count), 0)
            self.tile_count += 1
            score = self.find_new_proposal(&proposal)
            if score > self.best_proposal_score:
                self.best_proposal, self.best_proposal_score = proposal, score

    cdef CentreBox propose_box(
        self, const Frame* frame, CentreBox expected, bint is_local, float time_since_update,
        const CentreBox* excluded
    ) noexcept nogil:
        cdef CentreBox proposal
        cdef int i
        cdef float score, distance_penalty = is_local * DISTANCE_PENALTY / (
            1 + time_since_update / 5 + 2 * self.normalised_speed
        )
        if is_local:
            self.scan_tile(frame, expected, distance_penalty)
            for i in range(self.distractor_count):
                self.generator.snap_to_peak(&self.distractors[i].box)
            if excluded != NULL:
                self.generator.penalise_box(excluded[0], EXCLUSION_PENALTY)
            score = self.find_new_proposal(&proposal)
        else:
            self.scan_next_tiles(frame, expected)
            proposal, score = self.best_proposal, self.best_proposal_score
            self.reset_best_proposal()
        if time_since_update > DISTRACTOR_TIMEOUT:
            self.distractor_count = 0
            self.appearance.distractors.clear()
        self.proposal_score_ratio = (
            score + distance_penalty * compute_normalised_distance(proposal, expected)
        ) / self.target_score
        self.recent_proposals[self.proposal_count % RECENT_PROPOSAL_COUNT] = proposal
        self.proposal_count += 1
        return proposal

    cdef void reset_best_proposal(self) noexcept nogil:
        self.best_proposal_score = -EXCLUSION_PENALTY

    cdef float get_distractor_score_ratio(self, CentreBox box) noexcept nogil:
        cdef int i
        for i in range(self.distractor_count):
            if compute_normalised_distance(box, self.distractors[i].box) < MATCH_DISTANCE:
                return self.distractors[i].score_ratio
        return 0

    cdef void apply_camera_motion(self, const AffineTransform* motion) noexcept nogil:
        cdef int i
        self.proposal_count, self.best_proposal = 0, warp_box(self.best_proposal, motion)
        for i in range(self.distractor_count):
            self.distractors[i].box = warp_box(self.distractors[i].box, motion)
