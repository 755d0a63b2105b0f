"""The naive Bayes classifier and its online update."""

cimport cython
from libc.math cimport logf

from ..base.geometry cimport clamp_index
from ..base.simd cimport float_out, i32_out, inlined, kernel
from .window_sampler cimport LANES

# Log-likelihood ratios are clipped and summed in fixed point: on 32-bit ARM the compiler has no
# vector minimum of floats. The largest ratio for 8-bit pixels, about 60,000, still fits.
cdef enum:
    FIXED_POINT_ONE = 1 << 14

cdef float MIN_VARIANCE = 9  # regularises a flat patch, whose variance is 0


cdef kernel accumulate_moments(
    float_out total, float_out total_square, const float* features, int feature_count, int count
) noexcept nogil:
    cdef float lane_mask[LANES]
    cdef float value, value_sum, square_sum
    cdef Py_ssize_t k, lane
    for lane in range(LANES):
        lane_mask[lane] = lane < count
    for k in range(feature_count):
        value_sum = square_sum = 0
        for lane in range(LANES):
            value = features[k * LANES + lane] * lane_mask[lane]
            value_sum += value
            square_sum += value * value
        total[k] += value_sum
        total_square[k] += square_sum


cdef inlined add_log_ratios(
    i32_out totals, const float* values, LogRatioCoefficients terms
) noexcept nogil:
    cdef Py_ssize_t lane
    cdef int32_t ratio
    for lane in range(LANES):
        ratio = <int32_t>(
            (terms.quadratic * values[lane] + terms.linear) * values[lane] + terms.constant
        )
        totals[lane] += clamp_index(ratio, -terms.limit, terms.limit)


cdef kernel sum_log_ratios(
    float_out responses, const float* features, const LogRatioCoefficients* coefficients,
    int feature_count
) noexcept nogil:
    cdef int32_t totals[LANES]
    cdef Py_ssize_t k, lane
    for lane in range(LANES):
        totals[lane] = 0
    for k in range(feature_count):
        add_log_ratios(totals, features + k * LANES, coefficients[k])
    for lane in range(LANES):
        responses[lane] = <float>totals[lane] / FIXED_POINT_ONE


cdef void update_gaussians(
    Gaussians* distribution, int feature_count, float learning_rate
) noexcept nogil:
    cdef float mean, variance, shift
    cdef int k
    if distribution.count == 0:
        return
    for k in range(feature_count):
        mean = distribution.total[k] / distribution.count
        variance = max(distribution.total_square[k] / distribution.count - mean * mean, <float>0)
        shift = mean - distribution.mean[k]
        distribution.variance[k] = (
            (1 - learning_rate) * (distribution.variance[k] + learning_rate * shift * shift)
            + learning_rate * variance
        )
        distribution.mean[k] += learning_rate * shift
        distribution.total[k] = distribution.total_square[k] = 0
    distribution.count = 0


cdef int reserve_gaussians(Memory memory, Gaussians* distribution, int feature_count) except -1:
    memory.state.reserve(&distribution.mean, feature_count * sizeof(float))
    memory.state.reserve(&distribution.variance, feature_count * sizeof(float))
    memory.state.reserve(&distribution.total, feature_count * sizeof(float))
    return memory.state.reserve(&distribution.total_square, feature_count * sizeof(float))


@cython.final
cdef class NaiveBayes:
    def __init__(self, Memory memory, settings):
        cdef int feature_count = settings.features
        self.feature_count = feature_count
        self.log_ratio_limit, self.variance_floor = settings.vote_limit, settings.variance_floor
        reserve_gaussians(memory, &self.positive, feature_count)
        reserve_gaussians(memory, &self.negative, feature_count)
        memory.state.reserve(&self.coefficients, feature_count * sizeof(LogRatioCoefficients))

    cdef void add_samples(
        self, Gaussians* distribution, const float* features, int count
    ) noexcept nogil:
        accumulate_moments(
            distribution.total, distribution.total_square, features, self.feature_count, count
        )
        distribution.count += count

    cdef void update(self, float learning_rate, const float* weights) noexcept nogil:
        cdef float weight, negative_variance, pos_precision, neg_precision, pos_mean, neg_mean
        cdef int k
        update_gaussians(&self.positive, self.feature_count, learning_rate)
        update_gaussians(&self.negative, self.feature_count, learning_rate)
        for k in range(self.feature_count):
            weight = (
                FIXED_POINT_ONE * (weights[k] if weights != NULL else 1) / (2 * self.feature_count)
            )
            negative_variance = self.negative.variance[k] + MIN_VARIANCE
            pos_precision = 1 / (
                self.positive.variance[k] + MIN_VARIANCE + self.variance_floor * negative_variance
            )
            neg_precision = 1 / negative_variance
            pos_mean, neg_mean = self.positive.mean[k], self.negative.mean[k]
            self.coefficients[k] = LogRatioCoefficients(
                weight * (neg_precision - pos_precision),
                weight * 2 * (pos_precision * pos_mean - neg_precision * neg_mean),
                weight * (
                    neg_precision * neg_mean * neg_mean - pos_precision * pos_mean * pos_mean
                    + logf(pos_precision / neg_precision)
                ),
                <int32_t>(weight * 2 * self.log_ratio_limit + <float>0.5),
            )

    cdef void compute_responses(self, const float* features, float* responses) noexcept nogil:
        sum_log_ratios(responses, features, self.coefficients, self.feature_count)
