"""Kernels for embeddings and templates."""

from libc.math cimport sqrtf
from libc.stdint cimport int8_t, int32_t
from libc.string cimport memcpy, memset

from ..base.geometry cimport clamp
from ..base.simd cimport VECTOR_BYTES, float_out, floatv, i8_out, inlined, kernel, u8_out
from .tensor cimport BLOCK

cdef enum:
    CHANNELS = EMBEDDING_CHANNELS
    UNIT_LEVELS = 128  # of an embedding, for a value of 1
    MAX_WEIGHT = 63
    LANES = VECTOR_BYTES // 4


cdef inlined sum_squares(float* total, const float* values) noexcept nogil:
    """Of one cell's values. Clang does not vectorise the plain loop."""
    cdef floatv vector, sums
    cdef Py_ssize_t i
    memset(&sums, 0, VECTOR_BYTES)
    for i in range(CHANNELS // LANES):
        memcpy(&vector, values + i * LANES, VECTOR_BYTES)
        sums = sums + vector * vector
    total[0] = 1e-6
    for i in range(LANES):
        total[0] += (<const float*>&sums)[i]


cdef kernel normalise_cells(
    u8_out levels, const float* values, Py_ssize_t map_size, Rect cells
) noexcept nogil:
    cdef Py_ssize_t y, cell, i
    cdef float squared_norm, scale
    for y in range(cells.top, cells.bottom):
        for cell in range(y * map_size + cells.left, y * map_size + cells.right):
            sum_squares(&squared_norm, values + cell * CHANNELS)
            scale = UNIT_LEVELS / sqrtf(squared_norm)
            for i in range(CHANNELS):
                levels[cell * CHANNELS + i] = min(
                    max(<int>(values[cell * CHANNELS + i] * scale + <float>(ZERO_POINT + 0.5)), 1),
                    127,
                )


cdef kernel interpolate_parts(
    float_out template, const uint8_t* embedding, int map_size, Rect cells, CentreBox box
) noexcept nogil:
    cdef const uint8_t* above
    cdef const uint8_t* below
    cdef float x, y, upper, lower
    cdef int part, i, left, top
    for part in range(PART_COUNT):
        x = clamp(box.x + box.w * (2 * (part % 4) - 3) / 8, cells.left, cells.right - 1)
        y = clamp(box.y + box.h * (2 * (part // 4) - 3) / 8, cells.top, cells.bottom - 1)
        left, top = min(<int>x, cells.right - 2), min(<int>y, cells.bottom - 2)
        above, x, y = embedding + (top * map_size + left) * CHANNELS, x - left, y - top
        below = above + map_size * CHANNELS
        for i in range(CHANNELS):
            upper = above[i] + x * (above[CHANNELS + i] - above[i])
            lower = below[i] + x * (below[CHANNELS + i] - below[i])
            template[part * CHANNELS + i] = (
                (upper + y * (lower - upper) - ZERO_POINT) * (<float>1 / UNIT_LEVELS)
            )


cdef kernel quantise_parts(
    i8_out weights, float_out scales, float_out biases, const float* template
) noexcept nogil:
    cdef int8_t levels[CHANNELS]
    cdef Py_ssize_t part, i
    cdef float squared_norm, scale, max_magnitude
    cdef int32_t bits, max_bits, total
    for part in range(PART_COUNT):
        sum_squares(&squared_norm, template + part * CHANNELS)
        max_bits = total = 0
        for i in range(CHANNELS):  # floats' magnitudes are ordered as their bits are
            memcpy(&bits, template + part * CHANNELS + i, 4)
            max_bits = max(max_bits, bits & 0x7FFFFFFF)
        memcpy(&max_magnitude, &max_bits, 4)
        scale = MAX_WEIGHT / max(max_magnitude, <float>1e-3)
        for i in range(CHANNELS):
            levels[i] = <int>(template[part * CHANNELS + i] * scale + <float>256.5)
            total += levels[i]
        for i in range(CHANNELS // 4):
            memcpy(weights + (i * BLOCK + part) * 4, levels + 4 * i, 4)
        scales[part] = 127 / (UNIT_LEVELS * scale * sqrtf(squared_norm))
        biases[part] = <float>0.5 - ZERO_POINT * total * scales[part]


cdef kernel sum_products(float* sums, const float* a, const float* b) noexcept nogil:
    cdef float ab = 0, aa = 1e-6, bb = 1e-6
    cdef Py_ssize_t i
    for i in range(TEMPLATE_SIZE):
        ab += a[i] * b[i]
        aa += a[i] * a[i]
        bb += b[i] * b[i]
    sums[0], sums[1] = ab, aa * bb


cdef kernel blend_values(float_out mean, const float* sample, float rate) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(TEMPLATE_SIZE):
        mean[i] += rate * (sample[i] - mean[i])


cdef void normalise_embedding(
    uint8_t* embedding, const float* values, int map_size, Rect cells
) noexcept nogil:
    normalise_cells(embedding, values, map_size, cells)


cdef void pool_embedding(
    float* template, const uint8_t* embedding, int map_size, Rect cells, CentreBox box
) noexcept nogil:
    interpolate_parts(template, embedding, map_size, cells, box)


cdef void set_template_weights(Layer* layer, int block, const float* template) noexcept nogil:
    quantise_parts(
        layer.weights + block * TEMPLATE_SIZE, layer.scales + block * BLOCK,
        layer.biases + block * BLOCK, template,
    )


cdef float compute_similarity(const float* template, const float* other) noexcept nogil:
    cdef float sums[2]
    sum_products(sums, template, other)
    return sums[0] / sqrtf(sums[1])


cdef void blend_template(float* template, const float* sample, float rate) noexcept nogil:
    blend_values(template, sample, min(rate, <float>1))
