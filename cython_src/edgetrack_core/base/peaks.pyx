"""Peak finding and non-maximum suppression on score maps."""

from .simd cimport float_out, kernel


cdef kernel compute_column_maxima(
    float_out maxima, const float* values, int width, Rect rect
) noexcept nogil:
    cdef Py_ssize_t x, y
    for x in range(rect.left, rect.right):
        maxima[x] = values[rect.top * width + x]
    for y in range(rect.top + 1, rect.bottom):
        for x in range(rect.left, rect.right):
            maxima[x] = max(maxima[x], values[y * width + x])


cdef Peak find_maximum(const float* values, int width, Rect rect) noexcept nogil:
    cdef float maxima[64]
    cdef Peak peak = Peak(rect.left, rect.top, 0)
    cdef int i
    compute_column_maxima(maxima, values, width, rect)
    for i in range(rect.left, rect.right):
        if maxima[i] > maxima[peak.x]:
            peak.x = i
    peak.value = maxima[peak.x]
    while peak.y < rect.bottom - 1 and values[peak.y * width + peak.x] < peak.value:
        peak.y += 1
    return peak


cdef void suppress_rect(float* values, int width, Rect rect, float amount) noexcept nogil:
    cdef int x, y
    for y in range(rect.top, rect.bottom):
        for x in range(rect.left, rect.right):
            values[y * width + x] -= amount
