from .geometry cimport Rect


cdef struct Peak:
    int x, y
    float value


# The maximum inside `rect` of a score map. `width` is at most 64.
cdef Peak find_maximum(const float* values, int width, Rect rect) noexcept nogil
# Subtracts `amount` from the scores inside `rect`.
cdef void suppress_rect(float* values, int width, Rect rect, float amount) noexcept nogil
