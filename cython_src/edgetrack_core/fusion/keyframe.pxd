# The target's pixels in the last frame on which the networks were confident. While later frames
# match them, the networks would find nothing new, so alignment alone moves the box.

cimport cython
from libc.stdint cimport uint8_t

from ..base.frame cimport Frame
from ..base.geometry cimport CentreBox
from .workspace cimport Workspace


@cython.final
cdef class Keyframe:
    cdef Workspace workspace
    cdef uint8_t* pixels
    cdef bint is_valid
    cdef float age  # at the last alignment: in frames, or in units of 1/30 s if that is more

    cdef void store(self, const Frame* frame, CentreBox box) noexcept nogil
    # If `frame` matches near `box`, moves `box` there and returns True. `scale_gain` is the
    # fraction of the measured change of scale that is applied, and `elapsed` is in units of 1/30 s.
    cdef bint align_box(
        self, const Frame* frame, CentreBox* box, float scale_gain, float elapsed
    ) noexcept nogil
    # Whether the networks must run, however well the frame matches.
    cdef bint is_expired(self) noexcept nogil
