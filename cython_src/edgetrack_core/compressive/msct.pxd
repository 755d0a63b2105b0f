from ..base.frame cimport Frame
from .compressive_tracker cimport CompressiveTracker
from .particle_filter cimport ParticleFilter
from .update_gate cimport ResponseGate


cdef class Msct(CompressiveTracker):
    cdef ParticleFilter particles
    cdef ResponseGate response_gate
    cdef float position_noise, scale_noise, distance_weight
    cdef int refinement_count
    cdef float response  # C: the best classifier response among the particles last scored

    cdef int allocate_components(self, settings, bint has_colour) except -1
    cdef void predict_particles(self, const Frame* frame) noexcept nogil
    cdef void refine_box(self) noexcept nogil  # sets `box`
    cdef void score_particles(self) noexcept nogil
    cdef float get_window_size(self) noexcept nogil
