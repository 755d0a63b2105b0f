# The first stage: a correlation filter, which is fast and precise while the appearance is stable,
# and the locator, a Siamese network that tolerates change and gives the size and presence.

cimport cython
from libc.stdint cimport uint8_t

from ..base.frame cimport Frame
from ..base.geometry cimport BoxOffset, CentreBox
from .colour_model cimport ColourModel
from .correlation_filter cimport CorrelationFilter
from .distractor_memory cimport DistractorMemory
from .features cimport PATCH_SIZE
from .hyperparameters cimport Hyperparameters
from .presence_classifier cimport Observation, ScoreBaseline
from .template_set cimport TemplateSet
from .workspace cimport Workspace

cdef enum:
    SNAPSHOT_BYTES = PATCH_SIZE * PATCH_SIZE * 3 // 2  # a patch in I420


@cython.final
cdef class AppearanceModel:
    cdef Workspace workspace
    cdef Hyperparameters parameters
    cdef float learning_rate
    cdef CorrelationFilter filter
    cdef ColourModel colour_model
    cdef TemplateSet templates
    cdef float* latest_embedding  # of the last template update
    cdef DistractorMemory distractors
    cdef float* thumbnail  # the proposal generator's template
    cdef float* anchor_thumbnail
    cdef uint8_t* snapshots  # the initial patch and a recent one, which rebuild the whole model
    cdef CentreBox snapshot_box  # the target in the recent one
    cdef ScoreBaseline baseline
    cdef float initial_background_ratio
    cdef float score_margin  # of the last full search
    # The target's box in a patch is constant: the patch stretches with the tracked box.
    cdef CentreBox patch_box
    cdef CentreBox peak  # of the filter's response, in the patch
    cdef float offset_x, offset_y  # from that peak to the target's centre, in the patch

    cdef void init_model(self, const Frame* frame, CentreBox box, float aspect_ratio) noexcept nogil
    # Runs the correlation filter round `box`. The calls below use this search region.
    cdef void evaluate_search_region(
        self, const Frame* frame, CentreBox box, Observation* observation
    ) noexcept nogil
    # Runs the locator at the filter's peak, and adds `offset` to its box. A full search costs twice
    # as much, and may choose any position in the patch.
    cdef void run_locator(
        self, Observation* observation, bint is_full_search, BoxOffset offset
    ) noexcept nogil
    # The locator's logit that the target is at the centre, by the initial template alone.
    cdef float compute_presence_logit(self) noexcept nogil
    # Stores the object in `box` as a distractor, unless its predicted box is near `target`.
    cdef void embed_distractor(
        self, const Frame* frame, CentreBox box, CentreBox target
    ) noexcept nogil
    # `box` is in the frame. `weight` is 1 for one confident frame.
    cdef void update_templates(self, CentreBox box, float weight) noexcept nogil
    cdef void update_filter(self, CentreBox box, float weight) noexcept nogil
    cdef void relax_to_anchors(self, float rate) noexcept nogil
    cdef void take_snapshot(self, CentreBox box) noexcept nogil
    # After `compute_presence_logit`: learns the centre as the caller's box. `error`, from 0 to 1,
    # is how wrong the track was. The anchors move only if `is_recognised`.
    cdef void apply_correction(
        self, float error, bint is_recognised, bint updates_filter
    ) noexcept nogil

    cdef void extract_features(self, const Frame* frame, CentreBox box) noexcept nogil
    cdef void sample_patch(self, const Frame* frame, CentreBox box) noexcept nogil
    cdef void encode_input(self) noexcept nogil
    cdef void set_anchors(self, float rate) noexcept nogil
    cdef float compute_background_ratio(self, CentreBox box) noexcept nogil
    cdef CentreBox find_peak(self, CentreBox region, float* response) noexcept nogil


# The box in a patch of a target with this initial aspect ratio.
cdef CentreBox get_patch_box(float aspect_ratio) noexcept nogil
