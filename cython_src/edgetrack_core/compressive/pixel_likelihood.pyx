"""Per-pixel target likelihood, and the feature weights derived from it."""

cimport cython
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint16_t

from ..base.geometry cimport Rect, clamp, get_area, round_to_rect
from ..base.memory cimport Memory
from ..base.simd cimport float_out, kernel, u8_out
from ..imaging.colours cimport COLOUR_BINS
from ..imaging.integral cimport IntegralImage
from ..imaging.patch cimport Patch
from .window_sampler cimport CELLS

# Region sizes, relative to the target's.
cdef float OBJECT_SCALE = 0.83  # O: a box's corners are mostly background
cdef float SURROUND_SCALE = 2.6  # S
cdef float BORDER_SCALE = 1.3


cdef kernel blend_probability(
    float_out probability, u8_out table, const uint16_t* object_counts,
    const uint16_t* surround_counts, float surround_weight, float learning_rate
) noexcept nogil:
    cdef float background, total, is_present
    cdef Py_ssize_t i
    for i in range(COLOUR_BINS):
        background = surround_weight * surround_counts[i]
        total = object_counts[i] + background
        # A colour that is absent from this frame keeps its probability.
        is_present = (object_counts[i] | surround_counts[i]) != 0
        probability[i] += learning_rate * is_present * (
            (object_counts[i] - background) / (2 * total + 1 - is_present) - probability[i]
        )
        table[i] = <int32_t>(probability[i] * 255 + 128)


cdef inline CentreBox to_map_box(CentreBox box, float scale) noexcept nogil:
    """The map has half the patch's resolution."""
    return CentreBox(box.x / 2, box.y / 2, box.w * scale / 2, box.h * scale / 2)


cdef inline float interpolate_integral(IntegralImage integral, float x, float y) noexcept nogil:
    cdef int left = min(<int>x, integral.width - 1), top = min(<int>y, integral.height - 1)
    cdef const int32_t* above = integral.sums + top * integral.stride + left
    cdef const int32_t* below = above + integral.stride
    cdef float upper = above[0] + (x - left) * (above[1] - above[0])
    return upper + (y - top) * (below[0] + (x - left) * (below[1] - below[0]) - upper)


cdef inline CentreBox cells_to_box(Rect rect, CentreBox window) noexcept nogil:
    cdef float cell_width = window.w / CELLS, cell_height = window.h / CELLS
    return CentreBox(
        window.x + (rect.left + rect.right - CELLS) * cell_width / 2,
        window.y + (rect.top + rect.bottom - CELLS) * cell_height / 2,
        (rect.right - rect.left) * cell_width, (rect.bottom - rect.top) * cell_height,
    )


@cython.final
cdef class PixelLikelihood:
    def __init__(self, Memory memory, Patch patch, int feature_count):
        self.colours = ColourMap(memory, patch)
        memory.state.reserve(&self.table, COLOUR_BINS)
        memory.state.reserve(&self.probability, COLOUR_BINS * sizeof(float))
        memory.state.reserve(&self.row_importance, feature_count * sizeof(float))
        memory.state.reserve(&self.feature_weights, feature_count * sizeof(float))

    cdef void update_model(self, CentreBox target, float learning_rate) noexcept nogil:
        cdef int width = self.colours.width, height = self.colours.height
        cdef Rect inner = round_to_rect(to_map_box(target, OBJECT_SCALE), width, height)
        cdef Rect gap = round_to_rect(to_map_box(target, 1), width, height)
        cdef Rect outer = round_to_rect(to_map_box(target, SURROUND_SCALE), width, height)
        # S is much larger than O, so its raw counts would dominate a colour common to both.
        cdef float area_ratio = <float>get_area(inner) / max(get_area(outer) - get_area(gap), 1)
        self.colours.count_colours(inner, gap, outer)
        blend_probability(
            self.probability, self.table, self.colours.object_counts, self.colours.surround_counts,
            sqrtf(area_ratio), learning_rate,
        )
        self.update_map()

    cdef void update_map(self) noexcept nogil:
        self.colours.back_project(self.table)
        self.colours.integral.build(self.colours.likelihood)

    cdef float compute_importance(self, CentreBox box) noexcept nogil:
        cdef float min_size = 0.25  # pixels; a smaller sum would be mostly rounding error
        box = to_map_box(box, 1)
        cdef float left = clamp(box.x - box.w / 2, 0, self.colours.width - min_size)
        cdef float top = clamp(box.y - box.h / 2, 0, self.colours.height - min_size)
        cdef float right = clamp(box.x + box.w / 2, left + min_size, self.colours.width)
        cdef float bottom = clamp(box.y + box.h / 2, top + min_size, self.colours.height)
        cdef float total = (
            interpolate_integral(self.colours.integral, right, bottom)
            - interpolate_integral(self.colours.integral, left, bottom)
            - interpolate_integral(self.colours.integral, right, top)
            + interpolate_integral(self.colours.integral, left, top)
        )
        return total / (255 * (right - left) * (bottom - top))

    cdef float compute_contrast(self, CentreBox box) noexcept nogil:
        cdef float with_border = self.compute_importance(
            CentreBox(box.x, box.y, box.w * BORDER_SCALE, box.h * BORDER_SCALE)
        )
        return (
            (self.compute_importance(box) - with_border) * BORDER_SCALE * BORDER_SCALE
            / (BORDER_SCALE * BORDER_SCALE - 1)
        )

    cdef void update_feature_weights(
        self, Projection projection, CentreBox window, float learning_rate
    ) noexcept nogil:
        cdef float importance, total = 0, min_importance = 0.01
        cdef int k, entry
        for k in range(projection.feature_count):
            importance = 0
            for entry in range(projection.starts[k], projection.starts[k + 1]):
                importance += self.compute_importance(cells_to_box(projection.rects[entry], window))
            importance /= projection.starts[k + 1] - projection.starts[k]
            self.row_importance[k] += (
                learning_rate * (max(importance, min_importance) - self.row_importance[k])
            )
            total += self.row_importance[k]
        for k in range(projection.feature_count):
            self.feature_weights[k] = self.row_importance[k] * projection.feature_count / total
