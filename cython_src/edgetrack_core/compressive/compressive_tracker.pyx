"""The steps shared by all compressive trackers."""

from libc.math cimport M_PI, cosf, sinf, sqrtf

from ..base.base_tracker cimport CorrectionMode
from ..base.geometry cimport clamp, compute_iou
from ..base.rng cimport draw_uniform
from .window_sampler cimport CELLS, LANES, MAX_WINDOW_SIZE, WINDOW_SIZE

# The search radius is measured in windows, so a window is never very small or thin.
cdef float MIN_WINDOW_PIXELS = 24  # pixels
cdef float MAX_CONTEXT_SCALE = 1.3  # a window of mostly background would drift with it
cdef float MIN_ASPECT_RATIO = 0.4
cdef float PADDING = 1.05  # includes the target's outline
cdef float CORRECTION_RATE = 0.3
cdef float EXCLUSION_IOU = 0.5
cdef float SPIRAL_ANGLE = M_PI * (3 - sqrtf(5)) / 2  # the golden angle of a half circle


cdef inline CentreBox clip_window(CentreBox window, int patch_size) noexcept nogil:
    window.w = clamp(window.w, CELLS, MAX_WINDOW_SIZE)
    window.h = clamp(window.h, CELLS, MAX_WINDOW_SIZE)
    window.x = clamp(window.x, window.w / 2, patch_size - window.w / 2)
    window.y = clamp(window.y, window.h / 2, patch_size - window.h / 2)
    return window


cdef void sample_spiral(
    CentreBox* windows, int count, CentreBox centre, float inner, float outer, float angle,
    int patch_size
) noexcept nogil:
    """Spreads windows evenly over an annulus, in opposite pairs to avoid directional bias."""
    cdef float x = cosf(angle), y = sinf(angle), step_cos = cosf(SPIRAL_ANGLE)
    cdef float step_sin = sinf(SPIRAL_ANGLE)
    cdef float radius = 0
    cdef int i, pairs = (count + 1) // 2
    for i in range(count):
        if i % 2:
            radius = -radius
        else:
            radius = sqrtf(inner * inner + (outer * outer - inner * inner) * (i + 1) / (2 * pairs))
            x, y = x * step_cos - y * step_sin, x * step_sin + y * step_cos
        windows[i] = centre
        windows[i].x += radius * x * centre.w
        windows[i].y += radius * y * centre.h
        windows[i] = clip_window(windows[i], patch_size)


cdef class CompressiveTracker(BaseTracker):
    def __init__(self, settings, int patch_size, bint has_colour):
        self.patch = Patch(self.memory, patch_size, patch_size, has_colour)
        self.windows = WindowSampler(self.memory, patch_size)
        self.projection = Projection(self.memory, settings.features, settings.local_rows)
        self.classifier = NaiveBayes(self.memory, settings)
        self.confidence_estimator = ConfidenceEstimator(self.memory, settings.features)
        self.learning_rate = 1 - settings.retention
        self.positive_radius = settings.positive_radius
        self.negative_inner, self.negative_outer = settings.negative_inner, settings.negative_outer
        self.positive_count, self.negative_count = settings.positives, settings.negatives
        self.memory.scratch.reserve(
            &self.samples, max(settings.positives, settings.negatives) * sizeof(CentreBox)
        )
        self.memory.scratch.reserve(&self.mean_features, settings.features * sizeof(float))

    cdef void init_model(self, const Frame* frame) noexcept nogil:
        self.update_context_scale()
        self.sample_patch(frame, self.box)
        self.init_projection()
        self.fit_to_box(1)
        self.set_initial_state(not self.is_window_blank())

    cdef bint apply_correction(
        self, const Frame* frame, CentreBox tracked_box, CorrectionMode mode
    ) noexcept nogil:
        self.update_context_scale()
        self.sample_patch(frame, self.box)
        self.fit_to_box(CORRECTION_RATE)
        self.set_initial_state(not self.is_window_blank())
        return True

    cdef void init_projection(self) noexcept nogil:
        self.projection.draw_matrix(&self.rng, NULL, 0)

    cdef void fit_to_box(self, float learning_rate) noexcept nogil:
        self.collect_samples(NULL, 0)
        self.confidence_estimator.reset(self.mean_features)
        self.classifier.update(learning_rate, NULL)

    cdef void update_context_scale(self) noexcept nogil:
        cdef float max_size = max(self.box.w, self.box.h)
        cdef float min_size = max(
            min(MIN_WINDOW_PIXELS, MAX_CONTEXT_SCALE * max_size), MIN_ASPECT_RATIO * max_size
        )
        self.context_x = max(min_size / self.box.w, PADDING)
        self.context_y = max(min_size / self.box.h, PADDING)

    cdef void sample_patch(self, const Frame* frame, CentreBox box) noexcept nogil:
        box.w *= self.context_x * self.patch.width / WINDOW_SIZE
        box.h *= self.context_y * self.patch.height / WINDOW_SIZE
        self.patch.sample(frame, box)
        self.windows.load_image(self.patch.luma)

    cdef CentreBox box_to_window(self, CentreBox box) noexcept nogil:
        box.w *= self.context_x
        box.h *= self.context_y
        return self.patch.to_patch(box)

    cdef CentreBox window_to_box(self, CentreBox window) noexcept nogil:
        window.w /= self.context_x
        window.h /= self.context_y
        return self.patch.to_frame(window)

    cdef void compute_responses(self, Lattice lattice, float* responses) noexcept nogil:
        self.classifier.compute_responses(self.projection.project_windows(lattice), responses)

    cdef void score_boxes(self, CentreBox* boxes, int count, float* responses) noexcept nogil:
        cdef CentreBox windows[LANES]
        cdef int lane, lane_count
        while count:
            lane_count = min(count, <int>LANES)
            for lane in range(lane_count):
                windows[lane] = clip_window(self.box_to_window(boxes[lane]), self.patch.width)
                boxes[lane] = self.window_to_box(windows[lane])
            self.compute_responses(self.windows.gather_windows(windows, lane_count), responses)
            boxes, responses, count = boxes + lane_count, responses + lane_count, count - lane_count

    cdef void collect_samples(self, const CentreBox* excluded, int excluded_count) noexcept nogil:
        cdef CentreBox centre = self.box_to_window(self.box)
        cdef float angle = draw_uniform(&self.rng) * <float>M_PI
        cdef int i, j, negative_count = 0, patch_size = self.patch.width
        sample_spiral(
            self.samples, self.positive_count, centre, 0, self.positive_radius, angle, patch_size
        )
        self.add_samples(&self.classifier.positive, self.positive_count)
        for i in range(self.classifier.feature_count):
            self.mean_features[i] = self.classifier.positive.total[i] / self.positive_count

        sample_spiral(
            self.samples, self.negative_count, centre, self.negative_inner, self.negative_outer,
            angle, patch_size,
        )
        for i in range(self.negative_count):
            for j in range(excluded_count):
                if compute_iou(self.samples[i], self.box_to_window(excluded[j])) > EXCLUSION_IOU:
                    break
            else:
                self.samples[negative_count] = self.samples[i]
                negative_count += 1
        self.add_samples(&self.classifier.negative, negative_count)

    cdef void add_samples(self, Gaussians* distribution, int count) noexcept nogil:
        cdef const CentreBox* samples = self.samples
        cdef int lane_count
        cdef Lattice lattice
        while count:
            lane_count = min(count, <int>LANES)
            if distribution == &self.classifier.negative:  # their exact positions do not matter
                lattice = self.windows.gather_rounded_windows(samples, lane_count)
            else:
                lattice = self.windows.gather_windows(samples, lane_count)
            self.classifier.add_samples(
                distribution, self.projection.project_windows(lattice), lane_count
            )
            samples, count = samples + lane_count, count - lane_count

    cdef bint is_window_blank(self) noexcept nogil:
        return self.patch.is_blank(self.box_to_window(self.box))

    cdef void update_confidence(self) noexcept nogil:
        self.state = self.confidence_estimator.update_confidence(
            self.mean_features, self.is_window_blank(), self.elapsed
        )
        self.confidence = self.confidence_estimator.confidence
