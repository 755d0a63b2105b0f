# Follows a target from a keyframe by its pixels alone, and measures how much it has changed. An
# exhaustive search gives the integer shift, and one Lucas-Kanade step the remainder and the scale.

cimport cython
from libc.stdint cimport uint8_t

from ..base.frame cimport Frame
from ..base.geometry cimport CentreBox
from .patch cimport Patch
from .reticle cimport Reticle

cdef enum:
    KEYFRAME_SIZE = 32  # pixels a side, over the target's box
    KEYFRAME_AREA = KEYFRAME_SIZE * KEYFRAME_SIZE


cdef struct Alignment:
    CentreBox box
    float residual  # the fraction of the keyframe's variance that the motion does not explain


@cython.final
cdef class Aligner:
    cdef Patch patch
    cdef uint8_t* smoothed
    cdef float* columns  # of the least-squares problem

    cdef void sample_patch(
        self, const Frame* frame, CentreBox box, const Reticle* reticle
    ) noexcept nogil
    cdef void copy_keyframe(self, uint8_t* keyframe) noexcept nogil
    cdef Alignment align_keyframe(self, const uint8_t* keyframe) noexcept nogil
