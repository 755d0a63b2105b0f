"""The bootstrap particle filter."""

cimport cython
from libc.math cimport expf, logf
from libc.string cimport memcpy, memset

from ..base.geometry cimport compute_iou
from ..base.memory cimport Memory
from ..base.rng cimport draw_normal, draw_uniform
from .window_sampler cimport LANES

cdef float VELOCITY_RATE = 0.5
cdef float NEIGHBOUR_IOU = 0.5  # particles with a higher IoU cover the same object
cdef float NARROW_NOISE_FACTOR = 0.4  # applied to every second particle


cdef inline bint are_neighbours(CentreBox a, CentreBox b) noexcept nogil:
    return compute_iou(a, b) > NEIGHBOUR_IOU


@cython.final
cdef class ParticleFilter:
    def __init__(self, Memory memory, settings):
        self.capacity = settings.particles
        self.inverse_temperature, self.momentum = settings.sharpness, settings.momentum
        memory.state.reserve(&self.boxes, self.capacity * sizeof(CentreBox))
        memory.scratch.reserve(&self.scratch_boxes, self.capacity * sizeof(CentreBox))
        memory.scratch.reserve(&self.scores, (self.capacity + LANES) * sizeof(float))
        memory.scratch.reserve(&self.penalties, self.capacity * sizeof(float))
        memory.state.reserve(&self.weights, self.capacity * sizeof(float))
        memory.state.reserve(&self.distractors, MAX_DISTRACTORS * sizeof(CentreBox))

    cdef void reset(self, CentreBox box) noexcept nogil:
        self.boxes[0], self.weights[0], self.count, self.best_index = box, 1, 1, 0
        self.velocity_x = self.velocity_y = 0
        self.distractor_count = 0

    cdef void predict(self, Rng* rng, CentreBox previous, float noise) noexcept nogil:
        cdef float sigma
        cdef int i
        self.resample(rng, self.capacity)
        for i in range(self.count):
            sigma = noise * NARROW_NOISE_FACTOR if i % 2 else noise
            self.boxes[i].x += self.velocity_x + sigma * draw_normal(rng)
            self.boxes[i].y += self.velocity_y + sigma * draw_normal(rng)
            self.boxes[i].w, self.boxes[i].h = previous.w, previous.h

    cdef void perturb(self, Rng* rng, float position_noise, float scale_noise) noexcept nogil:
        """Antithetic pairs share a position and have reciprocal scales, which avoids scale bias."""
        cdef float scale
        cdef CentreBox box
        cdef int pair
        for pair in range(self.count // 2):
            box, scale = self.boxes[2 * pair], expf(scale_noise * draw_normal(rng))
            box.x += position_noise * draw_normal(rng)
            box.y += position_noise * draw_normal(rng)
            self.boxes[2 * pair] = CentreBox(box.x, box.y, box.w * scale, box.h * scale)
            self.boxes[2 * pair + 1] = CentreBox(box.x, box.y, box.w / scale, box.h / scale)

    cdef void compute_weights(self) noexcept nogil:
        cdef float total = 0
        cdef int i
        self.best_index = 0
        for i in range(self.count):
            self.weights[i] = self.scores[i] - self.penalties[i]
            if self.weights[i] > self.weights[self.best_index]:
                self.best_index = i
        cdef float max_score = self.weights[self.best_index]
        for i in range(self.count):
            self.weights[i] = expf(self.inverse_temperature * (self.weights[i] - max_score))
            total += self.weights[i]
        for i in range(self.count):
            self.weights[i] /= total

    cdef void resample(self, Rng* rng, int count) noexcept nogil:
        """Systematic resampling: one random offset, then equal steps through the weights' CDF."""
        cdef float offset = draw_uniform(rng)
        cdef float cumulative = self.weights[0]
        cdef int i, source = 0
        for i in range(count):
            while cumulative * count <= i + offset and source < self.count - 1:
                source += 1
                cumulative += self.weights[source]
            self.scratch_boxes[i] = self.boxes[source]
        memcpy(self.boxes, self.scratch_boxes, count * sizeof(CentreBox))
        memset(self.penalties, 0, count * sizeof(float))
        self.count = count

    cdef CentreBox estimate_box(self) noexcept nogil:
        """The weighted mean of the best particle and its neighbours."""
        cdef CentreBox mean = CentreBox(0, 0, 0, 0)
        cdef float weight, total = 0
        cdef int i
        for i in range(self.count):
            if i == self.best_index or are_neighbours(self.boxes[i], self.boxes[self.best_index]):
                weight = self.weights[i]
                total += weight
                mean.x += weight * self.boxes[i].x
                mean.y += weight * self.boxes[i].y
                mean.w += weight * self.boxes[i].w
                mean.h += weight * self.boxes[i].h
        return CentreBox(mean.x / total, mean.y / total, mean.w / total, mean.h / total)

    cdef void update_velocity(self, CentreBox previous, CentreBox current) noexcept nogil:
        self.velocity_x += (
            VELOCITY_RATE * (self.momentum * (current.x - previous.x) - self.velocity_x)
        )
        self.velocity_y += (
            VELOCITY_RATE * (self.momentum * (current.y - previous.y) - self.velocity_y)
        )

    cdef void find_distractors(self, float fraction) noexcept nogil:
        """Uses appearance scores at an inverse temperature of 1; keeps one particle an object."""
        cdef float threshold = self.scores[self.best_index] + logf(fraction)
        cdef int i, j
        self.distractor_count = 0
        for i in range(self.count):
            if (
                self.scores[i] < threshold
                or are_neighbours(self.boxes[i], self.boxes[self.best_index])
            ):
                continue
            for j in range(self.distractor_count):
                if are_neighbours(self.boxes[i], self.distractors[j]):
                    break
            else:
                if self.distractor_count < MAX_DISTRACTORS:
                    self.distractors[self.distractor_count] = self.boxes[i]
                    self.distractor_count += 1
