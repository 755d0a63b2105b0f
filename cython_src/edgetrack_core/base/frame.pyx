"""Zero-copy access to NumPy frames, and intensity normalisation of 16-bit frames."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint16_t
from libc.string cimport memcpy

from .geometry cimport clamp

cdef enum:
    SAMPLES_PER_AXIS = 24

cdef float HEADROOM = 0.15  # fraction of the intensity range, added at each end
cdef float MIN_SPAN = 64  # raw levels; keeps sensor noise from filling the 8-bit range


cdef int open_frame(Frame* frame, tuple arrays) except -1:
    """Acquires the arrays' buffers. Call `close_frame` afterwards, even if this raises."""
    cdef Py_buffer* view
    cdef Plane* plane
    frame.view_count = 0
    for array in arrays:
        view, plane = &frame.views[frame.view_count], &frame.planes[frame.view_count]
        PyObject_GetBuffer(array, view, PyBUF_STRIDES)
        frame.view_count += 1
        plane.data = <const uint8_t*>view.buf
        plane.height, plane.width = view.shape[0], view.shape[1]
        plane.row_stride, plane.pixel_stride = view.strides[0], view.strides[1]
        plane.channel_stride = view.strides[2] if view.ndim == 3 else 0
        plane.black_level = plane.gain = 0
    frame.layout = YUV if frame.view_count == 3 else BGR if frame.views[0].ndim == 3 else GREY
    if frame.views[0].itemsize == 2:
        frame.layout = GREY16
    frame.width, frame.height = frame.planes[0].width, frame.planes[0].height
    return 0


cdef void close_frame(Frame* frame) noexcept:
    cdef int i
    for i in range(frame.view_count):
        PyBuffer_Release(&frame.views[i])


cdef void update_intensity_range(
    Frame* frame, CentreBox region, float* low, float* high, float learning_rate
) noexcept nogil:
    cdef Plane* plane = frame.planes
    cdef uint16_t row[SAMPLES_PER_AXIS]
    cdef uint16_t minimum = 65535, maximum = 0, level
    cdef int i, j, x, y
    if frame.layout != GREY16:
        return
    for j in range(SAMPLES_PER_AXIS):
        y = get_sample_index(j, region.y / frame.height, region.h / frame.height, plane.height)
        for i in range(SAMPLES_PER_AXIS):
            x = get_sample_index(i, region.x / frame.width, region.w / frame.width, plane.width)
            memcpy(row + i, plane.data + y * plane.row_stride + x * plane.pixel_stride, 2)
        for i in range(1, SAMPLES_PER_AXIS - 1):
            # A median of three rejects dead pixels.
            level = max(min(row[i - 1], row[i]), min(max(row[i - 1], row[i]), row[i + 1]))
            minimum, maximum = min(minimum, level), max(maximum, level)
    # A thermal camera's flat-field correction shifts all levels at once: follow it immediately.
    if learning_rate > 0 and (minimum > high[0] or maximum < low[0]):
        low[0], high[0] = (
            low[0] + (minimum + maximum - low[0] - high[0]) / 2,
            high[0] + (minimum + maximum - low[0] - high[0]) / 2,
        )
    low[0] += learning_rate * (minimum - low[0])
    high[0] += learning_rate * (maximum - high[0])
    cdef float span = max((high[0] - low[0]) * (1 + 2 * HEADROOM), MIN_SPAN)
    plane.black_level, plane.gain = (low[0] + high[0] - span) / 2, 255 / span


cdef inline int get_sample_index(int index, float centre, float size, int length) noexcept nogil:
    """Sampling is denser near the centre, where a small target is."""
    cdef float offset = (index + <float>0.5) / SAMPLES_PER_AXIS - <float>0.5
    return <int>clamp((centre + 2 * offset * abs(offset) * size) * length, 0, length - 1)
