"""Sparse random projection of windows to compressive features."""

cimport cython
from libc.math cimport sqrtf
from libc.string cimport memcmp, memcpy, memset

from ..base.geometry cimport clamp_index, get_area
from ..base.rng cimport draw_integer
from ..base.simd cimport VECTOR_BYTES, floatv, inlined, kernel
from .window_sampler cimport CELLS, LANES, VECTOR_FLOATS

cdef enum:
    VECTORS = LANES // VECTOR_FLOATS

# For local rows, in cells: a rectangle's maximum size, and its maximum offset from the row's first.
cdef int MAX_LOCAL_SIZE = 5
cdef int MAX_LOCAL_OFFSET = 2
cdef int POOL_DRAWS = 20  # the nearest of this many draws from the pool is used


cdef inlined add_entry(floatv* totals, const float* data, const Tap* tap) noexcept nogil:
    cdef floatv a, b, c, d
    cdef const float* top_left = data + tap.top_left
    cdef const float* top_right = data + tap.top_right
    cdef const float* bottom_left = data + tap.bottom_left
    cdef const float* bottom_right = data + tap.bottom_right
    cdef int i
    for i in range(VECTORS):
        memcpy(&a, top_left + i * VECTOR_FLOATS, VECTOR_BYTES)
        memcpy(&b, top_right + i * VECTOR_FLOATS, VECTOR_BYTES)
        memcpy(&c, bottom_left + i * VECTOR_FLOATS, VECTOR_BYTES)
        memcpy(&d, bottom_right + i * VECTOR_FLOATS, VECTOR_BYTES)
        totals[i] += ((d - c) - (b - a)) * tap.weight


cdef kernel compute_features(
    floatv* features, const float* data, const Tap* taps, const int* starts, int feature_count
) noexcept nogil:
    cdef floatv totals[VECTORS]
    cdef floatv zero
    cdef const Tap* tap = taps
    cdef const Tap* row_end
    cdef int k, i
    memset(&zero, 0, VECTOR_BYTES)
    for k in range(feature_count):
        for i in range(VECTORS):
            totals[i] = zero
        row_end = taps + starts[k + 1]
        while tap < row_end:
            add_entry(totals, data, tap)
            tap += 1
        for i in range(VECTORS):
            features[k * VECTORS + i] = totals[i]


cdef inline int draw_nearby_start(Rng* rng, int start, int stop, int length) noexcept nogil:
    cdef int centred = (start + stop - length + draw_integer(rng, 2)) // 2
    return clamp_index(
        centred + draw_integer(rng, 2 * MAX_LOCAL_OFFSET + 1) - MAX_LOCAL_OFFSET, 0, CELLS - length
    )


cdef Rect draw_random_rect(Rng* rng, int max_size, const Rect* reference) noexcept nogil:
    cdef int width = 1 + draw_integer(rng, max_size)
    cdef int height = 1 + draw_integer(rng, max_size)
    cdef int left, top
    if reference == NULL:
        left = draw_integer(rng, CELLS - width + 1)
        top = draw_integer(rng, CELLS - height + 1)
    else:
        left = draw_nearby_start(rng, reference.left, reference.right, width)
        top = draw_nearby_start(rng, reference.top, reference.bottom, height)
    return Rect(left, top, left + width, top + height)


cdef Rect draw_pool_rect(
    Rng* rng, const Rect* pool, int pool_size, const Rect* reference
) noexcept nogil:
    cdef Rect rect, nearest = pool[draw_integer(rng, pool_size)]
    cdef int _, dx, dy, min_distance = 8 * CELLS * CELLS
    for _ in range(POOL_DRAWS if reference != NULL else 0):
        rect = pool[draw_integer(rng, pool_size)]
        dx = rect.left + rect.right - reference.left - reference.right
        dy = rect.top + rect.bottom - reference.top - reference.bottom
        if dx * dx + dy * dy < min_distance and memcmp(&rect, reference, sizeof(Rect)):
            nearest, min_distance = rect, dx * dx + dy * dy
    return nearest


cdef void centre_weights(float* weights, int count) noexcept nogil:
    """Makes a row sum to zero, for invariance to brightness, without making it all zeros."""
    cdef float total = 0
    cdef int i
    weights[1] = -weights[0]
    for i in range(count):
        total += weights[i]
    for i in range(count):
        weights[i] -= total / count


cdef inline Tap create_tap(Rect rect, float weight, Lattice lattice) noexcept nogil:
    cdef int left = rect.left * lattice.column_step
    cdef int right = rect.right * lattice.column_step
    cdef int top = rect.top * lattice.row_step
    cdef int bottom = rect.bottom * lattice.row_step
    return Tap(top + left, top + right, bottom + left, bottom + right, weight / get_area(rect))


@cython.final
cdef class Projection:
    def __init__(self, Memory memory, int feature_count, bint has_local_rows):
        self.feature_count, self.has_local_rows = feature_count, has_local_rows
        memory.state.reserve(&self.starts, (feature_count + 1) * sizeof(int))
        memory.state.reserve(&self.rects, feature_count * MAX_ENTRIES * sizeof(Rect))
        memory.state.reserve(&self.weights, feature_count * MAX_ENTRIES * sizeof(float))
        memory.state.reserve(&self.taps, feature_count * MAX_ENTRIES * sizeof(Tap))
        memory.scratch.reserve(&self.features, feature_count * LANES * sizeof(float))

    cdef void draw_matrix(self, Rng* rng, const Rect* pool, int pool_size) noexcept nogil:
        cdef int min_entries = 3 if pool_size else 2
        cdef int k, first, count, entry
        cdef const Rect* reference
        for k in range(self.feature_count):
            first = self.starts[k]
            count = min_entries + draw_integer(rng, MAX_ENTRIES - min_entries + 1)
            self.starts[k + 1] = first + count
            for entry in range(first, first + count):
                reference = self.rects + first if self.has_local_rows and entry > first else NULL
                if pool_size:
                    self.rects[entry] = draw_pool_rect(rng, pool, pool_size, reference)
                else:
                    self.rects[entry] = draw_random_rect(
                        rng, MAX_LOCAL_SIZE if self.has_local_rows else CELLS, reference
                    )
                self.weights[entry] = (2 * draw_integer(rng, 2) - 1) / sqrtf(count)
            if self.has_local_rows:
                centre_weights(self.weights + first, count)
        self.column_step = 0

    cdef const float* project_windows(self, Lattice lattice) noexcept nogil:
        cdef int entry
        if lattice.column_step != self.column_step:
            self.column_step = lattice.column_step
            for entry in range(self.starts[self.feature_count]):
                self.taps[entry] = create_tap(self.rects[entry], self.weights[entry], lattice)
        compute_features(
            <floatv*>self.features, lattice.data, self.taps, self.starts, self.feature_count
        )
        return self.features
