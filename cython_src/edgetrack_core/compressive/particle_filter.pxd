# The bootstrap particle filter (Chen et al., Eq. 7 to 9 and 14). A particle is a box in the frame.

cimport cython

from ..base.geometry cimport CentreBox
from ..base.rng cimport Rng

cdef enum:
    MAX_DISTRACTORS = 8


@cython.final
cdef class ParticleFilter:
    cdef int capacity, count
    cdef float inverse_temperature, momentum
    cdef CentreBox* boxes
    cdef CentreBox* scratch_boxes
    cdef float* scores  # appearance scores, written by the tracker
    cdef float* penalties  # motion penalties, also the tracker's; cleared by resampling
    cdef float* weights  # q
    cdef int best_index  # K
    cdef float velocity_x, velocity_y  # shared by all particles
    cdef CentreBox* distractors
    cdef int distractor_count

    cdef void reset(self, CentreBox box) noexcept nogil
    # Eq. 7: resamples to `capacity`, adds the velocity and `noise` (pixels), and resets the size.
    cdef void predict(self, Rng* rng, CentreBox previous, float noise) noexcept nogil
    cdef void perturb(self, Rng* rng, float position_noise, float scale_noise) noexcept nogil
    cdef void compute_weights(self) noexcept nogil  # Eq. 8 and 9
    cdef void resample(self, Rng* rng, int count) noexcept nogil
    cdef CentreBox estimate_box(self) noexcept nogil
    cdef void update_velocity(self, CentreBox previous, CentreBox current) noexcept nogil
    cdef void find_distractors(self, float fraction) noexcept nogil  # Eq. 14
