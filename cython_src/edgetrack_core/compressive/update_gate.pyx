"""Slows or stops model updates when the box may not contain the target."""

cimport cython

cdef float INITIAL_BASELINE_RATIO = 0.3  # the first response is inflated: the model fits one frame
cdef float BASELINE_RATE = 0.05
cdef float GATED_BASELINE_RATE = 0.02
cdef float MAX_SCALE_SIGMAS = 3  # standard deviations of a particle's scale noise
cdef int MAX_MEAN_FRAMES = 1000  # a longer mean would stop changing in single precision


@cython.final
cdef class ResponseGate:
    def __init__(self, settings):
        self.high_threshold, self.low_threshold = settings.response_high, settings.response_low
        self.max_drop = settings.response_fall

    cdef void reset(self) noexcept nogil:
        self.baseline = self.previous = 0

    cdef bint allows_update(self, float response) noexcept nogil:
        if self.baseline <= 0:
            self.baseline = self.previous = response * INITIAL_BASELINE_RATIO
            return True
        cdef bint is_steady = self.previous - response <= self.max_drop * self.baseline
        cdef bint is_allowed = (
            response >= (self.low_threshold if is_steady else self.high_threshold) * self.baseline
        )
        self.previous = response
        # The baseline decays even while the gate is closed, so a lasting change is learnt
        # eventually.
        self.baseline += (
            (BASELINE_RATE if is_allowed else GATED_BASELINE_RATE) * (response - self.baseline)
        )
        return is_allowed


@cython.final
cdef class ScaleGate:
    def __init__(self, settings):
        self.high_threshold, self.low_threshold = settings.deviation_high, settings.deviation_low
        self.deviation_unit = MAX_SCALE_SIGMAS * settings.scale_noise

    cdef void reset(self) noexcept nogil:
        self.mean_ratio, self.count = 1, 0

    cdef float compute_rate_factor(self, float ratio) noexcept nogil:
        cdef float deviation = (
            abs(ratio - self.mean_ratio) / self.deviation_unit if self.deviation_unit else 0
        )
        self.count = min(self.count + 1, MAX_MEAN_FRAMES)
        self.mean_ratio += (ratio - self.mean_ratio) / self.count
        if deviation < self.low_threshold:
            return 1
        return (
            (self.high_threshold - deviation) / self.high_threshold
            if deviation < self.high_threshold else 0
        )
