from .msct cimport Msct
from .pixel_likelihood cimport PixelLikelihood
from .update_gate cimport ScaleGate


cdef class Plct(Msct):
    cdef PixelLikelihood pixel_likelihood
    cdef ScaleGate scale_gate
    cdef bint use_pixel_likelihood, use_distractors, use_feedback
    cdef float colour_rate, colour_weight, distractor_fraction

    cdef float compute_rate_factor(self, float previous_width) noexcept nogil
    # Returns the classifier's feature weights, or NULL without the pixel-wise learner.
    cdef const float* update_pixel_model(self, float colour_rate, float weight_rate) noexcept nogil
