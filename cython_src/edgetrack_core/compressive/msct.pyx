"""Multi-scale compressive tracking (Wu et al.), as in Section 2.2 of Chen et al."""

from libc.math cimport sqrtf

from ..base.geometry cimport AffineTransform, CentreBox, warp_box
from .window_sampler cimport WINDOW_SIZE, compute_squared_distance

cdef int REFINEMENT_PARTICLES = 48  # particles in each refinement
cdef float REFINEMENT_NOISE = 0.03  # in windows, in the first refinement
cdef float NOISE_DECAY = 0.6  # factor from one refinement to the next
cdef float SCALE_GAIN = 0.4  # fraction of the estimated size change that is applied


cdef class Msct(CompressiveTracker):
    def __init__(self, settings, seed):
        self.allocate_components(settings, False)
        self.memory.commit()

    cdef int allocate_components(self, settings, bint has_colour) except -1:
        CompressiveTracker.__init__(self, settings, 3 * WINDOW_SIZE, has_colour)
        self.particles = ParticleFilter(self.memory, settings)
        self.response_gate = ResponseGate(settings)
        self.position_noise, self.scale_noise = settings.position_noise, settings.scale_noise
        self.distance_weight, self.refinement_count = settings.distance_weight, settings.refinements
        return 0

    cdef void fit_to_box(self, float learning_rate) noexcept nogil:
        CompressiveTracker.fit_to_box(self, learning_rate)
        self.particles.reset(self.box)
        self.response_gate.reset()

    cdef void apply_camera_motion(self, const AffineTransform* motion) noexcept nogil:
        cdef int i
        CompressiveTracker.apply_camera_motion(self, motion)
        for i in range(self.particles.count):
            self.particles.boxes[i] = warp_box(self.particles.boxes[i], motion)

    cdef void set_current_box(self, CentreBox box) noexcept nogil:
        self.box = box
        self.particles.reset(box)

    cdef void track_frame(self, const Frame* frame) noexcept nogil:
        self.predict_particles(frame)  # Eq. 7 to 9
        self.refine_box()
        self.collect_samples(NULL, 0)  # Eq. 1
        self.update_confidence()
        cdef bint is_allowed = self.response_gate.allows_update(self.response)
        self.classifier.update(self.learning_rate if is_allowed else 0, NULL)  # Eq. 5

    cdef void predict_particles(self, const Frame* frame) noexcept nogil:
        cdef CentreBox predicted = self.box
        cdef int i
        predicted.x += self.particles.velocity_x
        predicted.y += self.particles.velocity_y
        self.sample_patch(frame, predicted)
        self.particles.predict(&self.rng, self.box, self.position_noise * self.get_window_size())
        self.score_particles()
        predicted = self.box_to_window(predicted)
        for i in range(self.particles.count):
            self.particles.penalties[i] = self.distance_weight * compute_squared_distance(
                self.box_to_window(self.particles.boxes[i]), predicted
            )
        self.particles.compute_weights()

    cdef void refine_box(self) noexcept nogil:
        """Scale is sampled last, since a misaligned window favours the wrong size."""
        cdef CentreBox previous = self.box
        cdef float noise = REFINEMENT_NOISE * self.get_window_size()
        cdef int remaining
        for remaining in reversed(range(self.refinement_count)):
            self.particles.resample(&self.rng, min(REFINEMENT_PARTICLES, self.particles.capacity))
            self.particles.perturb(&self.rng, noise, 0 if remaining else self.scale_noise)
            self.score_particles()
            self.particles.compute_weights()
            noise *= NOISE_DECAY
        cdef CentreBox best = self.particles.estimate_box()
        best.w = previous.w + SCALE_GAIN * (best.w - previous.w)
        best.h = previous.h + SCALE_GAIN * (best.h - previous.h)
        self.box = self.clip_box(best)
        self.particles.update_velocity(previous, self.box)

    cdef void score_particles(self) noexcept nogil:
        cdef int i
        self.score_boxes(self.particles.boxes, self.particles.count, self.particles.scores)
        self.response = self.particles.scores[0]
        for i in range(self.particles.count):
            self.response = max(self.response, self.particles.scores[i])

    cdef float get_window_size(self) noexcept nogil:
        """The geometric mean of the window's width and height, in frame pixels."""
        return sqrtf(self.box.w * self.context_x * self.box.h * self.context_y)
