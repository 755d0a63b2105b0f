"""Target-loss detection for the compressive trackers."""

cimport cython
from libc.math cimport sqrtf
from libc.string cimport memcpy

from ..base.base_tracker cimport COASTING, LOST, TRACKING
from ..base.geometry cimport clamp

# The best of many windows has a chance correlation with any template, higher with fewer features.
cdef float CHANCE_CORRELATION = 2.2  # divided by the square root of the feature count
cdef float KEEP_MARGIN = 0.1  # correlation above chance needed to keep the track
cdef float REACQUIRE_MARGIN = 0.42  # and to reacquire it
cdef float MIN_BASELINE_RATIO = 0.7  # the track is also lost below this fraction of the baseline
cdef float INITIAL_BASELINE = 0.7
cdef float EMA_RATE = 0.15
cdef float COASTING_FRAMES = 15


cdef float compute_correlation(const float* a, const float* b, int feature_count) noexcept nogil:
    cdef float ab = 0, aa = 0, bb = 0
    cdef int k
    for k in range(feature_count):
        ab += a[k] * b[k]
        aa += a[k] * a[k]
        bb += b[k] * b[k]
    # Regularised by one grey level a feature, so that a flat window has zero correlation.
    return ab / sqrtf((aa + feature_count) * (bb + feature_count))


@cython.final
cdef class ConfidenceEstimator:
    def __init__(self, Memory memory, int feature_count):
        self.feature_count = feature_count
        memory.state.reserve(&self.template, feature_count * sizeof(float))

    cdef void reset(self, const float* features) noexcept nogil:
        memcpy(self.template, features, self.feature_count * sizeof(float))
        self.baseline, self.missed_time = INITIAL_BASELINE, 0

    cdef TrackState update_confidence(
        self, const float* features, bint is_blank, float elapsed
    ) noexcept nogil:
        cdef float similarity = (
            0 if is_blank else compute_correlation(features, self.template, self.feature_count)
        )
        cdef float threshold = (
            CHANCE_CORRELATION / sqrtf(self.feature_count)
            + (REACQUIRE_MARGIN if self.missed_time else KEEP_MARGIN)
        )
        cdef int k
        threshold = clamp(threshold, MIN_BASELINE_RATIO * self.baseline, 0.9)
        if similarity < threshold:
            self.confidence = similarity / threshold / 2
            self.missed_time = min(self.missed_time, COASTING_FRAMES) + elapsed
            return COASTING if self.missed_time <= COASTING_FRAMES else LOST
        self.confidence = (1 + (similarity - threshold) / (1 - threshold)) / 2
        self.missed_time = 0
        self.baseline += EMA_RATE * (similarity - self.baseline)
        for k in range(self.feature_count):
            self.template[k] += EMA_RATE * (features[k] - self.template[k])
        return TRACKING
