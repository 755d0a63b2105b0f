"""Compressive tracking with a pixel-wise learner. Line numbers: Chen et al., Algorithm 1."""

from ..base.frame cimport Frame
from ..base.geometry cimport CentreBox

cdef float FEATURE_WEIGHT_RATE = 0.1  # EMA rate of the features' importance


cdef class Plct(Msct):
    def __init__(self, settings, seed):
        self.use_pixel_likelihood = settings.pixel_weighting
        self.use_distractors, self.use_feedback = settings.distractors, settings.feedback
        self.colour_rate, self.colour_weight = settings.colour_rate, settings.colour_weight
        self.distractor_fraction = settings.distractor_share
        self.allocate_components(settings, self.use_pixel_likelihood)
        self.pixel_likelihood = PixelLikelihood(self.memory, self.patch, settings.features)
        self.scale_gate = ScaleGate(settings)
        self.memory.commit()

    cdef void fit_to_box(self, float learning_rate) noexcept nogil:
        Msct.fit_to_box(self, learning_rate)  # lines 4 to 6
        self.scale_gate.reset()
        # Lines 2 and 3.
        self.classifier.update(0, self.update_pixel_model(learning_rate, learning_rate))

    cdef void track_frame(self, const Frame* frame) noexcept nogil:
        cdef float previous_width = self.box.w
        self.predict_particles(frame)  # lines 8 and 9
        if self.use_distractors:
            self.particles.find_distractors(self.distractor_fraction)  # line 11
        self.refine_box()  # lines 10 and 11
        cdef float rate_factor = (
            self.compute_rate_factor(previous_width) if self.use_feedback else 1
        )
        cdef const float* weights = self.update_pixel_model(  # line 12
            self.colour_rate * rate_factor, FEATURE_WEIGHT_RATE * rate_factor
        )
        self.collect_samples(self.particles.distractors, self.particles.distractor_count)  # line 13
        self.update_confidence()
        self.classifier.update(self.learning_rate * rate_factor, weights)  # line 14

    cdef float compute_rate_factor(self, float previous_width) noexcept nogil:
        """Eq. 15, or 0 while the response is low (Section 4.4.3)."""
        cdef CentreBox best_box = self.particles.boxes[self.particles.best_index]
        cdef float rate_factor = self.scale_gate.compute_rate_factor(best_box.w / previous_width)
        return rate_factor if self.response_gate.allows_update(self.response) else 0

    cdef void sample_patch(self, const Frame* frame, CentreBox box) noexcept nogil:
        Msct.sample_patch(self, frame, box)
        if self.use_pixel_likelihood:
            self.pixel_likelihood.colours.quantise_patch(self.patch)
            self.pixel_likelihood.update_map()

    cdef void score_particles(self) noexcept nogil:
        cdef float* scores = self.particles.scores
        cdef CentreBox box
        cdef int i
        Msct.score_particles(self)
        if self.use_pixel_likelihood:
            for i in range(self.particles.count):
                box = self.patch.to_patch(self.particles.boxes[i])
                scores[i] += self.colour_weight * self.pixel_likelihood.compute_contrast(box)

    cdef const float* update_pixel_model(self, float colour_rate, float weight_rate) noexcept nogil:
        if not self.use_pixel_likelihood:
            return NULL
        self.pixel_likelihood.update_model(self.patch.to_patch(self.box), colour_rate)
        self.pixel_likelihood.update_feature_weights(
            self.projection, self.box_to_window(self.box), weight_rate
        )
        return self.pixel_likelihood.feature_weights
