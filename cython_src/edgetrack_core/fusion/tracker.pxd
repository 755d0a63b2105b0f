cimport cython

from ..base.base_tracker cimport BaseTracker
from ..base.frame cimport Frame
from ..base.geometry cimport BoxOffset, CentreBox
from ..imaging.reticle cimport Reticle
from .appearance_model cimport AppearanceModel
from .box_refiner cimport BoxRefiner, RefinementPriority
from .hyperparameters cimport Hyperparameters
from .keyframe cimport Keyframe
from .presence_classifier cimport FEATURE_COUNT, CandidateHistory, ContextFeatures, Observation
from .redetection cimport Redetector
from .search_schedule cimport SearchSchedule
from .track_exclusion cimport TrackExclusion
from .workspace cimport Workspace

cdef enum:
    MAX_SAMPLES = 3  # a frame: two search regions, of which one is classified again when refined


# The tracked object or, while the target is missing, the likeliest one.
cdef struct Candidate:
    bint is_active  # worth evaluating again
    bint is_continuous  # followed without a jump from where the target was last seen
    bint is_refined  # at its last evaluation
    CentreBox box
    float logit
    CandidateHistory history


# One evaluation of the presence classifier, for fitting it.
cdef struct ClassifierSample:
    float features[<int>FEATURE_COUNT]
    CentreBox box
    float logit


@cython.final
cdef class Fusion(BaseTracker):
    cdef readonly Workspace workspace
    cdef Hyperparameters parameters
    cdef AppearanceModel appearance
    cdef BoxRefiner refiner
    cdef Keyframe keyframe
    cdef Redetector redetector
    cdef SearchSchedule schedule
    cdef TrackExclusion exclusion
    cdef int slot_index  # in `exclusion`
    cdef float threshold_offset, coast_frames
    cdef bint suppresses_distractors, uses_keyframes

    cdef CentreBox target  # the track's box; the prediction while the target is missing
    cdef BoxOffset output_offset  # from that to the reported box
    cdef float reference_w, reference_h  # its recent size, while confident and inside the frame
    cdef float initial_w, initial_h
    cdef float coasting_scale_x, coasting_scale_y  # from the reference size to the coasting box's
    cdef float output_scale_x, output_scale_y  # under 1 if the caller's box was under the minimum
    cdef float velocity_x, velocity_y
    cdef readonly float logit  # when the target was last accepted
    cdef readonly float surprisal  # a decaying sum of -log(probability) since the caller's box
    cdef float time_since_update  # in units of 1/30 s
    cdef bint has_rejected_correction
    cdef unsigned int rejected_correction_update
    cdef Candidate candidate
    cdef Reticle reticle
    cdef ClassifierSample samples[MAX_SAMPLES]
    cdef int sample_count

    cdef void update_reticle(self, const Frame* frame, const CentreBox* target) noexcept nogil
    cdef bint follow_keyframe(self, const Frame* frame) noexcept nogil
    cdef bint search_frame(
        self, const Frame* frame, CentreBox previous, Observation* observation
    ) noexcept nogil
    cdef bint is_peak_reliable(self, const Observation* observation) noexcept nogil
    cdef bint evaluate_candidate(
        self, const Frame* frame, Observation* observation, bint is_prediction, bint is_full_search
    ) noexcept nogil
    cdef float classify(
        self, const Observation* observation, const ContextFeatures* context,
        const CandidateHistory* history
    ) noexcept nogil
    cdef bint should_refine(
        self, float logit, float threshold, const ContextFeatures* context,
        const CandidateHistory* history
    ) noexcept nogil
    cdef float get_threshold(self, float jump, bint is_continuous) noexcept nogil
    cdef void update_velocity(self, CentreBox previous, CentreBox box) noexcept nogil
    cdef void accept_observation(
        self, const Frame* frame, const Observation* observation
    ) noexcept nogil
    cdef void update_confidence(self) noexcept nogil
    cdef void run_maintenance(self, const Frame* frame, float update_weight) noexcept nogil
    cdef void record_miss(self) noexcept nogil
    cdef void occupy_box(self, float score) noexcept nogil
    cdef void release_box(self) noexcept nogil
    cdef CentreBox set_output_scale(self, CentreBox box) noexcept nogil
    cdef void reset_track_state(self, CentreBox box) noexcept nogil
    cdef void reset_motion_and_search(self) noexcept nogil
    cdef void report_box(self, CentreBox box) noexcept nogil
