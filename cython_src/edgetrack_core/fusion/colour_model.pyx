"""Foreground and background colour histograms for fusion's pixel-wise likelihood."""

cimport cython
from libc.math cimport sqrtf
from libc.stdint cimport uint16_t

from ..base.geometry cimport Rect, get_area, round_to_rect
from ..base.memory cimport Memory
from ..base.simd cimport float_out, kernel, u8_out
from ..imaging.colours cimport COLOUR_BINS

# In box sizes: the foreground region, the inner edge of the surroundings, and their extent.
cdef float OBJECT_SCALE = 0.85
cdef float GAP_SCALE = 1.05
cdef float SURROUND_MARGIN = 1.0
cdef float SURROUND_RATE_FACTOR = 15  # the background's learning rate / the foreground's
# The prior: the likelihood of an unobserved colour, and its weight as a fraction of the pixels.
cdef float PRIOR_LIKELIHOOD = 0.3
cdef float PRIOR_WEIGHT = 0.001


cdef inline Rect to_map_rect(
    ColourMap colours, CentreBox box, float factor, float margin
) noexcept nogil:
    box = CentreBox(
        box.x / 2, box.y / 2, (box.w * factor + margin) / 2, (box.h * factor + margin) / 2
    )
    return round_to_rect(box, colours.width, colours.height)


cdef kernel update_histograms(
    u8_out table, float_out foreground, float_out background, const uint16_t* object_counts,
    const uint16_t* surround_counts, float learning_rate, float object_area, float surround_area
) noexcept nogil:
    cdef float object_step = learning_rate / object_area
    cdef float surround_rate = min(SURROUND_RATE_FACTOR * learning_rate, <float>1)
    cdef float surround_step = surround_rate / surround_area
    cdef float object_decay = 1 - learning_rate
    cdef float surround_decay = 1 - surround_rate
    cdef float prior = PRIOR_WEIGHT
    cdef float foreground_prior = PRIOR_WEIGHT * PRIOR_LIKELIHOOD
    cdef float epsilon = 1e-12  # keeps decaying bins from becoming slow subnormal numbers
    cdef Py_ssize_t i
    for i in range(COLOUR_BINS):
        foreground[i] = foreground[i] * object_decay + object_counts[i] * object_step + epsilon
        background[i] = (
            background[i] * surround_decay + surround_counts[i] * surround_step + epsilon
        )
        table[i] = <uint8_t><int>(
            <float>255 * (foreground[i] + foreground_prior)
            / (foreground[i] + background[i] + prior)
        )


cdef inline float decode_bin(float level) noexcept nogil:
    return level * level * (<float>1 / (255 * 255))


cdef kernel blend_into_anchor(u8_out anchor, const float* histogram, float rate) noexcept nogil:
    cdef float value
    cdef Py_ssize_t i
    for i in range(COLOUR_BINS):
        value = rate * histogram[i] + (<float>1 - rate) * decode_bin(anchor[i])
        anchor[i] = <uint8_t><int>(<float>255 * sqrtf(value) + <float>0.5)


cdef kernel blend_from_anchor(
    float_out histogram, const uint8_t* anchor, float rate
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(COLOUR_BINS):
        histogram[i] += rate * (decode_bin(anchor[i]) - histogram[i])


@cython.final
cdef class ColourModel:
    def __init__(self, Memory memory):
        memory.state.reserve(&self.object_histogram, COLOUR_BINS * sizeof(float))
        memory.state.reserve(&self.anchor_histogram, COLOUR_BINS)
        memory.state.reserve(&self.surround_histogram, COLOUR_BINS * sizeof(float))
        memory.state.reserve(&self.table, COLOUR_BINS)

    cdef void update(self, ColourMap colours, CentreBox box, float learning_rate) noexcept nogil:
        cdef Rect inner = to_map_rect(colours, box, OBJECT_SCALE, 0)
        cdef Rect gap = to_map_rect(colours, box, GAP_SCALE, 0)
        cdef Rect outer = to_map_rect(
            colours, box, GAP_SCALE, SURROUND_MARGIN * sqrtf(box.w * box.h)
        )
        colours.count_colours(inner, gap, outer)
        update_histograms(
            self.table, self.object_histogram, self.surround_histogram, colours.object_counts,
            colours.surround_counts, learning_rate, get_area(inner),
            max(1, get_area(outer) - get_area(gap)),
        )

    cdef void update_anchor(self, float rate) noexcept nogil:
        blend_into_anchor(self.anchor_histogram, self.object_histogram, rate)

    cdef void relax_to_anchor(self, float rate) noexcept nogil:
        blend_from_anchor(self.object_histogram, self.anchor_histogram, rate)
