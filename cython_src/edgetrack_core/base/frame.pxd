# A zero-copy, strided view of a frame. Python passes one array (grey, or BGR on the last axis) or
# three (Y, U and V, at any subsampling). Grey may be 8-bit or 16-bit.

from cpython.buffer cimport Py_buffer
from libc.stdint cimport uint8_t

from .geometry cimport CentreBox


cdef enum PixelLayout:
    GREY
    GREY16
    BGR
    YUV


cdef struct Plane:
    const uint8_t* data
    Py_ssize_t row_stride, pixel_stride, channel_stride
    int width, height
    # 16-bit planes only, otherwise 0: 8-bit value = (raw value - black_level) * gain.
    float black_level, gain


cdef struct Frame:
    PixelLayout layout
    Plane planes[3]
    # The size of the boxes' coordinate system. Every plane is scaled to it, which handles both
    # subsampled chroma and a change of the stream's resolution.
    float width, height
    Py_buffer views[3]
    int view_count


cdef int open_frame(Frame* frame, tuple arrays) except -1
cdef void close_frame(Frame* frame) noexcept
# Sets the 16-bit to 8-bit mapping from the intensity range in `region`. `low` and `high` are EMAs
# of that range, so the target's appearance stays stable as warm objects enter and leave.
cdef void update_intensity_range(
    Frame* frame, CentreBox region, float* low, float* high, float learning_rate
) noexcept nogil
