# A region of the frame, resampled to a fixed size directly from the camera's pixel format. All
# later stages work on patches, so their cost is independent of frame and target size. The frame's
# border is replicated.
#
# Each patch pixel blends two adjacent pixels from each of two source rows. Up to a downscaling
# factor of 2 that is bilinear interpolation. Beyond it, the pairs move to opposite corners of the
# footprint, with jitter that turns aliasing into noise rather than moire.

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from ..base.frame cimport Frame
from ..base.geometry cimport CentreBox
from ..base.memory cimport Memory


# For each patch pixel along one axis, two source pixels.
cdef struct Taps:
    Py_ssize_t* offsets  # of the first, in bytes
    uint16_t* weights  # of the second, in sixteenths; duplicated for colour


cdef struct Scratch:
    Taps columns[4]  # for the upper and lower source rows of even patch rows, then of odd ones
    Taps rows[2]  # upper and lower; the weights are those of the lower
    uint64_t* pairs
    uint32_t* halves
    uint16_t* lines  # two source rows, already blended horizontally
    uint16_t* pixels  # two resampled rows of colour
    float shared_rows_step  # the downscaling factor from which two patch rows share a source row


@cython.final
cdef class Patch:
    cdef int width, height  # width is a multiple of 8, and height of 2
    # BT.601 video range. The chroma planes have half the width and height, and are NULL in a
    # patch built without colour.
    cdef uint8_t* luma
    cdef uint8_t* chroma_u
    cdef uint8_t* chroma_v
    cdef CentreBox region  # the last sampled region, in frame coordinates
    cdef Scratch scratch

    cdef void sample(self, const Frame* frame, CentreBox region) noexcept nogil
    # Whether `box`, in patch coordinates, is featureless.
    cdef bint is_blank(self, CentreBox box) noexcept nogil
    cdef CentreBox to_patch(self, CentreBox frame_box) noexcept nogil
    cdef CentreBox to_frame(self, CentreBox patch_box) noexcept nogil
