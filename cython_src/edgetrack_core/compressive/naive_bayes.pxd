# The naive Bayes classifier (Chen et al., Eq. 4 and 5): for each feature, one Gaussian for the
# target and one for the background. Features are in Projection's layout, one window to a lane.

cimport cython
from libc.stdint cimport int32_t

from ..base.memory cimport Memory


cdef struct Gaussians:
    float* mean
    float* variance
    # Moments of the samples added since the last update.
    float* total
    float* total_square
    int count


# A feature's weighted log-likelihood ratio, as a quadratic in its value, clipped to `limit`.
cdef struct LogRatioCoefficients:
    float quadratic, linear, constant
    int32_t limit


@cython.final
cdef class NaiveBayes:
    cdef int feature_count
    cdef float log_ratio_limit, variance_floor
    cdef Gaussians positive, negative
    cdef LogRatioCoefficients* coefficients

    cdef void add_samples(
        self, Gaussians* distribution, const float* features, int count
    ) noexcept nogil
    # Eq. 5, with learning_rate = 1 - lambda. Consumes the samples. NULL `weights` are uniform.
    cdef void update(self, float learning_rate, const float* weights) noexcept nogil
    # H of each lane, divided by the number of features.
    cdef void compute_responses(self, const float* features, float* responses) noexcept nogil
