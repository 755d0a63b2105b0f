# The base class of the five compressive trackers: the search patch, the classifier's response to
# candidates in it, and the training samples. A `box` is in frame coordinates. Its `window` is in
# patch coordinates, and includes some context if the target is small or thin.

from ..base.base_tracker cimport BaseTracker
from ..base.frame cimport Frame
from ..base.geometry cimport CentreBox
from ..imaging.patch cimport Patch
from .confidence_estimator cimport ConfidenceEstimator
from .naive_bayes cimport Gaussians, NaiveBayes
from .projection cimport Projection
from .window_sampler cimport Lattice, WindowSampler


cdef class CompressiveTracker(BaseTracker):
    cdef Patch patch
    cdef WindowSampler windows
    cdef Projection projection
    cdef NaiveBayes classifier
    cdef ConfidenceEstimator confidence_estimator

    cdef float learning_rate  # 1 - lambda
    cdef float positive_radius, negative_inner, negative_outer  # alpha, beta and zeta, in windows
    cdef int positive_count, negative_count
    cdef CentreBox* samples
    cdef float* mean_features  # the mean of the positive samples' features
    cdef float context_x, context_y  # window size / box size

    # The hooks through which subclasses customise `init_model` and `apply_correction`.
    cdef void init_projection(self) noexcept nogil  # after the first patch is sampled
    cdef void fit_to_box(self, float learning_rate) noexcept nogil  # trains on an external `box`

    cdef void update_context_scale(self) noexcept nogil
    # Samples the patch around `box`, scaled so that its window is WINDOW_SIZE pixels square.
    cdef void sample_patch(self, const Frame* frame, CentreBox box) noexcept nogil
    cdef CentreBox box_to_window(self, CentreBox box) noexcept nogil
    cdef CentreBox window_to_box(self, CentreBox window) noexcept nogil

    cdef void compute_responses(self, Lattice lattice, float* responses) noexcept nogil
    # Clips each box to the patch and scores it. Writes a multiple of LANES responses.
    cdef void score_boxes(self, CentreBox* boxes, int count, float* responses) noexcept nogil

    # Eq. 1 and 16: adds samples around `box`, omitting negatives that overlap an excluded box.
    cdef void collect_samples(self, const CentreBox* excluded, int excluded_count) noexcept nogil
    cdef void add_samples(self, Gaussians* distribution, int count) noexcept nogil
    cdef bint is_window_blank(self) noexcept nogil
    cdef void update_confidence(self) noexcept nogil  # after `collect_samples`; also sets `state`
