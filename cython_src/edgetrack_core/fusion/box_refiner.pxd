# The second stage: a deeper Siamese network on a tight crop of the locator's box, at nearly twice
# the locator's resolution. It refines the box and verifies the object's identity. It runs on a
# budget, and between runs its last offset from the locator's box carries over.

cimport cython

from ..base.frame cimport Frame
from ..base.geometry cimport BoxOffset, CentreBox
from .colour_model cimport ColourModel
from .hyperparameters cimport Hyperparameters
from .presence_classifier cimport Observation, Verification
from .template_set cimport TemplateSet
from .workspace cimport Workspace


# Why a run is wanted. A higher priority may overdraw the budget further.
cdef enum RefinementPriority:
    ROUTINE, UNCERTAIN, DECISIVE, REQUIRED


@cython.final
cdef class BoxRefiner:
    cdef Workspace workspace
    cdef Hyperparameters parameters
    cdef ColourModel colour_model
    cdef TemplateSet templates
    cdef BoxOffset offset  # to apply to the locator's box
    cdef BoxOffset pending_offset  # of this frame's run, until its candidate is accepted
    cdef CentreBox patch_box  # this frame's refined box
    cdef float tokens  # a token bucket of runs
    cdef float accumulated_change  # of the target's appearance, since the last run
    cdef bint has_run  # in this frame

    # Moves the anchor the fraction `rate` of the way to the target in `box`; 1 starts a new target.
    cdef void set_anchor(self, const Frame* frame, CentreBox box, float rate) noexcept nogil
    # Moves only the dynamic template.
    cdef void update_from_box(self, const Frame* frame, CentreBox box, float rate) noexcept nogil
    cdef void reset_offset(self) noexcept nogil
    cdef void start_frame(self, bint is_missing) noexcept nogil
    cdef bint is_due(self, const Verification* verification) noexcept nogil
    cdef bint can_run(self, RefinementPriority priority) noexcept nogil
    # Updates the boxes of `observation`, and `verification`.
    cdef void refine(
        self, const Frame* frame, Observation* observation, Verification* verification
    ) noexcept nogil
    # For each accepted observation. `is_refined` says whether `refine` has seen this one.
    cdef void update(
        self, const Observation* observation, bint is_refined, float update_weight
    ) noexcept nogil

    cdef void extract_features(self, const Frame* frame, CentreBox box) noexcept nogil
    cdef void update_template(self, CentreBox box, float rate) noexcept nogil
    cdef float compute_box_weight(self, const Observation* observation) noexcept nogil
