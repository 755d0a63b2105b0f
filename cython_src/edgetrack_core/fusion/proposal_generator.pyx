"""Coarse template and colour matching that proposes candidates for re-detection."""

cimport cython
from libc.math cimport ceilf, floorf, sqrtf
from libc.stdint cimport int32_t

from ..base.geometry cimport clamp, round_to_rect, scale_box
from ..base.memory cimport Memory
from ..base.peaks cimport Peak, find_maximum, suppress_rect
from ..base.simd cimport float_out, i16_out, inlined, kernel
from ..imaging.fft cimport GRID_SIZE
from ..imaging.gradients cimport CELL_SIZE
from .features cimport PATCH_SIZE

cdef enum:
    MAP_SIZE = PATCH_SIZE // 2
    BORDER = 2  # map pixels of surroundings
    BOX_SIZE = THUMBNAIL_SIZE // 2
    POSITIONS = MAP_SIZE - BOX_SIZE - 2 * BORDER + 1
    # The template has about zero mean and this L1 norm, so its correlation fits 16 bits.
    TEMPLATE_L1_NORM = 200

cdef float UNSHARP_AMOUNT = 0.6  # smooth blobs match anything, so low frequencies are attenuated
cdef float WINDOW_FALLOFF = 0.03  # weight lost per squared pixel of radius: corners are background
# A floor on the luma standard deviation, in grey levels; lower for a low-contrast target.
cdef float MAX_STD_FLOOR = 10
cdef float STD_FLOOR_RATIO = 0.5
cdef float THUMBNAIL_STD_GAIN = 1.15  # the thumbnail is blurrier than the target in a tile
cdef float OBJECT_WEIGHT = 1.0
cdef float SURROUND_WEIGHT = 1.0
cdef float[8] SEARCH_SCALES = [1, 1, 1.25, 0.8, 1, 1.7, 0.6, 1]  # one for each pass over the frame
cdef float SUPPRESSION_SIZE = 1.5  # box sizes
cdef float SNAP_WINDOW_SIZE = 1.2


cdef void apply_unsharp_mask(float* out, const float* values) noexcept nogil:
    cdef int x, y
    for y in range(THUMBNAIL_SIZE):
        for x in range(THUMBNAIL_SIZE):
            out[y * THUMBNAIL_SIZE + x] = values[y * THUMBNAIL_SIZE + x] - UNSHARP_AMOUNT / 4 * (
                values[y * THUMBNAIL_SIZE + max(x - 1, 0)]
                + values[y * THUMBNAIL_SIZE + min(x + 1, THUMBNAIL_SIZE - 1)]
                + values[max(y - 1, 0) * THUMBNAIL_SIZE + x]
                + values[min(y + 1, THUMBNAIL_SIZE - 1) * THUMBNAIL_SIZE + x]
            )


cdef void apply_window(float* values) noexcept nogil:
    """Applies a radial window and removes the weighted mean, so the values sum to zero."""
    cdef float weights[THUMBNAIL_AREA]
    cdef float total = 0
    cdef float total_weight = 0
    cdef float dx, dy
    cdef int i
    for i in range(THUMBNAIL_AREA):
        dx = i % THUMBNAIL_SIZE - (THUMBNAIL_SIZE - 1) / <float>2
        dy = i // THUMBNAIL_SIZE - (THUMBNAIL_SIZE - 1) / <float>2
        weights[i] = max(1 - WINDOW_FALLOFF * (dx * dx + dy * dy), <float>0)
        total += weights[i] * values[i]
        total_weight += weights[i]
    for i in range(THUMBNAIL_AREA):
        values[i] = (values[i] - total / total_weight) * weights[i]


cdef float compute_std(const float* values) noexcept nogil:
    cdef float total = 0
    cdef float squares = 0
    cdef int i
    for i in range(THUMBNAIL_AREA):
        total += values[i]
        squares += values[i] * values[i]
    return sqrtf(
        max(squares / THUMBNAIL_AREA - total * total / (THUMBNAIL_AREA * THUMBNAIL_AREA), <float>0)
    )


cdef float quantise_template(int16_t* template, const float* values) noexcept nogil:
    """Quantises with error diffusion, and returns the reciprocal of the result's L2 norm."""
    cdef float l1_norm = 1e-6
    cdef float squares = 1e-6
    cdef float residual = 0
    cdef int i
    for i in range(THUMBNAIL_AREA):
        l1_norm += abs(values[i])
    for i in range(THUMBNAIL_AREA):
        residual += values[i] * TEMPLATE_L1_NORM / l1_norm
        template[i] = <int16_t>floorf(residual + <float>0.5)
        residual -= template[i]
        squares += template[i] * template[i]
    return 1 / sqrtf(squares)


cdef kernel score_colour(
    float_out scores, const int32_t* sums, float distance_penalty
) noexcept nogil:
    cdef float object_weight = OBJECT_WEIGHT / (255 * BOX_SIZE * BOX_SIZE)
    cdef float surround_weight = (
        SURROUND_WEIGHT / (255 * ((BOX_SIZE + 2 * BORDER) ** 2 - BOX_SIZE * BOX_SIZE))
    )
    cdef Py_ssize_t stride = MAP_SIZE + 1
    cdef Py_ssize_t outer_size = BOX_SIZE + 2 * BORDER
    cdef Py_ssize_t below = outer_size * stride
    cdef const int32_t* box
    cdef const int32_t* ring
    cdef float offsets[POSITIONS]  # squared, from the centre
    cdef Py_ssize_t x, y
    cdef int32_t inner, outer
    for x in range(POSITIONS):
        offsets[x] = (x - (POSITIONS - 1) / <float>2) * (x - (POSITIONS - 1) / <float>2)
    for y in range(POSITIONS):
        ring = sums + y * stride
        box = ring + BORDER * stride + BORDER
        for x in range(POSITIONS):
            inner = (
                box[x] - box[x + BOX_SIZE] - box[x + BOX_SIZE * stride]
                + box[x + BOX_SIZE * stride + BOX_SIZE]
            )
            outer = ring[x] - ring[x + outer_size] - ring[x + below] + ring[x + below + outer_size]
            scores[(y + BORDER) * MAP_SIZE + BORDER + x] = (
                inner * object_weight - (outer - inner) * surround_weight
                - distance_penalty / BOX_SIZE * sqrtf(offsets[x] + offsets[y])
            )


cdef inlined correlate_row(
    i16_out products, const int16_t* pixels, const int16_t* template, Py_ssize_t odd
) noexcept nogil:
    """Correlates at the even columns or, if `odd`, the odd ones."""
    cdef Py_ssize_t x, i
    cdef int16_t total
    for x in range(MAP_SIZE):
        products[x] = 0
    for _ in range(THUMBNAIL_SIZE):
        for x in range(MAP_SIZE):
            total = products[x]
            for i in range(odd, odd + THUMBNAIL_SIZE):
                total += pixels[i % 2 * MAP_SIZE + i // 2 + x] * template[i - odd]
            products[x] = total
        pixels, template = pixels + PATCH_SIZE, template + THUMBNAIL_SIZE


cdef inlined update_column_sums(
    int* sums, int* squares, const int16_t* row, int sign
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(PATCH_SIZE):
        sums[x] += sign * row[x]
        squares[x] += sign * row[x] * row[x]


cdef kernel score_luma(
    float_out scores, i16_out pixels, const uint8_t* luma, const int16_t* template, float scale,
    float target_std, Rect valid
) noexcept nogil:
    """Adds normalised cross-correlation, attenuated where the contrast differs from the target's.

    Of each 2 by 2 positions it evaluates the diagonal two, which share a denominator.
    """
    cdef int16_t products[2 * MAP_SIZE]
    cdef int sums[PATCH_SIZE]
    cdef int squares[PATCH_SIZE]
    cdef float pair_sums[MAP_SIZE + BOX_SIZE]
    cdef float pair_squares[MAP_SIZE + BOX_SIZE]
    cdef float std_floor = min(MAX_STD_FLOOR, 1 + STD_FLOOR_RATIO * target_std)
    cdef float floor = std_floor * std_floor * THUMBNAIL_AREA
    cdef float target_squares = target_std * target_std * THUMBNAIL_AREA + floor
    cdef float total, total_squares
    cdef Py_ssize_t x, y, i
    cdef int16_t best
    scale *= 2 * sqrtf(target_squares)
    for y in range(PATCH_SIZE):  # a row's even columns, then its odd ones
        for x in range(MAP_SIZE):
            pixels[y * PATCH_SIZE + x] = luma[y * PATCH_SIZE + 2 * x] - 128
            pixels[y * PATCH_SIZE + MAP_SIZE + x] = luma[y * PATCH_SIZE + 2 * x + 1] - 128
    for x in range(PATCH_SIZE):
        sums[x] = squares[x] = 0
    for x in range(MAP_SIZE, MAP_SIZE + BOX_SIZE):
        pair_sums[x] = pair_squares[x] = 0
    for y in range(2 * valid.top, 2 * valid.top + THUMBNAIL_SIZE):
        update_column_sums(sums, squares, pixels + y * PATCH_SIZE, 1)
    for y in range(valid.top, valid.bottom):
        correlate_row(products, pixels + 2 * y * PATCH_SIZE, template, 0)
        correlate_row(products + MAP_SIZE, pixels + (2 * y + 1) * PATCH_SIZE, template, 1)
        for x in range(MAP_SIZE):
            pair_sums[x] = sums[x] + sums[MAP_SIZE + x]
            pair_squares[x] = squares[x] + squares[MAP_SIZE + x]
        for x in range(MAP_SIZE):
            total = total_squares = 0
            for i in range(BOX_SIZE):
                total += pair_sums[x + i]
                total_squares += pair_squares[x + i]
            best = max(products[x], products[MAP_SIZE + x])
            total_squares += floor - total * total * (<float>1 / THUMBNAIL_AREA)
            scores[y * MAP_SIZE + x] += min(
                best * scale / (total_squares + target_squares), <float>1
            )
        for i in range(2):
            update_column_sums(sums, squares, pixels + (2 * y + i) * PATCH_SIZE, -1)
            update_column_sums(sums, squares, pixels + (2 * y + i + THUMBNAIL_SIZE) * PATCH_SIZE, 1)


cdef CentreBox get_search_tile(
    const Frame* frame, CentreBox target, unsigned int tile_index
) noexcept nogil:
    cdef unsigned int columns = <int>ceilf(frame.width / (target.w * POSITIONS / BOX_SIZE))
    cdef unsigned int rows = <int>ceilf(frame.height / (target.h * POSITIONS / BOX_SIZE))
    cdef unsigned int tile = tile_index % (columns * rows)
    cdef float scale = SEARCH_SCALES[tile_index // (columns * rows) % 8]
    return CentreBox(
        (tile % columns + 0.5) * frame.width / columns,
        (tile // columns + 0.5) * frame.height / rows, target.w * scale, target.h * scale,
    )


cdef void update_thumbnail(
    float* thumbnail, FeatureExtractor features, CentreBox box, float learning_rate
) noexcept nogil:
    cdef const float* source
    cdef float x, y, upper, value
    cdef int i, left, top
    for i in range(THUMBNAIL_AREA):
        x = (
            (box.x + box.w * (i % THUMBNAIL_SIZE - <float>4.5) / THUMBNAIL_SIZE) / CELL_SIZE
            - <float>0.5
        )
        y = (
            (box.y + box.h * (i // THUMBNAIL_SIZE - <float>4.5) / THUMBNAIL_SIZE) / CELL_SIZE
            - <float>0.5
        )
        x, y = clamp(x, 0, GRID_SIZE - 1), clamp(y, 0, GRID_SIZE - 1)
        left, top = min(<int>x, GRID_SIZE - 2), min(<int>y, GRID_SIZE - 2)
        source, x, y = features.dense_maps + top * GRID_SIZE + left, x - left, y - top
        upper = source[0] + x * (source[1] - source[0])
        value = (
            upper
            + y * (source[GRID_SIZE] + x * (source[GRID_SIZE + 1] - source[GRID_SIZE]) - upper)
        )
        thumbnail[i] += learning_rate * (value - thumbnail[i])


@cython.final
cdef class ProposalGenerator:
    def __init__(self, Memory memory, FeatureExtractor features):
        self.features = features
        # The last positions read slightly past the last row.
        memory.scratch.reserve(&self.pixels, (PATCH_SIZE + 1) * PATCH_SIZE * sizeof(int16_t))
        memory.scratch.reserve(&self.scores, MAP_SIZE * MAP_SIZE * sizeof(float))

    cdef void scan_tile(
        self, const Frame* frame, CentreBox search_box, const float* thumbnail,
        const uint8_t* table, float distance_penalty
    ) noexcept nogil:
        cdef float values[THUMBNAIL_AREA]
        cdef int16_t template[THUMBNAIL_AREA]
        apply_unsharp_mask(values, thumbnail)
        apply_window(values)
        cdef float scale = quantise_template(template, values)
        self.tile = scale_box(search_box, <float>PATCH_SIZE / THUMBNAIL_SIZE)
        self.features.sample_patch(frame, self.tile)
        self.features.colours.back_project(table)
        self.features.colours.integral.build(self.features.colours.likelihood)
        cdef CentreBox frame_box = self.to_map_box(
            CentreBox(frame.width / 2, frame.height / 2, 0, 0), 0
        )
        frame_box.x, frame_box.w = frame_box.x - BORDER, frame.width * MAP_SIZE / self.tile.w - 2
        frame_box.y, frame_box.h = frame_box.y - BORDER, frame.height * MAP_SIZE / self.tile.h - 2
        cdef Rect span = round_to_rect(frame_box, POSITIONS, POSITIONS)
        self.valid = Rect(
            span.left + BORDER, span.top + BORDER, span.right + BORDER, span.bottom + BORDER
        )
        score_colour(self.scores, self.features.colours.integral.sums, distance_penalty)
        score_luma(
            self.scores, self.pixels, self.features.patch.luma, template, scale,
            THUMBNAIL_STD_GAIN * compute_std(thumbnail), self.valid
        )

    cdef CentreBox to_map_box(self, CentreBox box, float size) noexcept nogil:
        return CentreBox(
            (box.x - self.tile.x) * MAP_SIZE / self.tile.w + (MAP_SIZE - BOX_SIZE + 0.5) / 2,
            (box.y - self.tile.y) * MAP_SIZE / self.tile.h + (MAP_SIZE - BOX_SIZE + 0.5) / 2,
            size * BOX_SIZE, size * BOX_SIZE,
        )

    cdef CentreBox to_frame_box(self, int x, int y) noexcept nogil:
        return CentreBox(
            self.tile.x + (x - (MAP_SIZE - BOX_SIZE - 0.5) / 2) * self.tile.w / MAP_SIZE,
            self.tile.y + (y - (MAP_SIZE - BOX_SIZE - 0.5) / 2) * self.tile.h / MAP_SIZE,
            self.tile.w * THUMBNAIL_SIZE / PATCH_SIZE, self.tile.h * THUMBNAIL_SIZE / PATCH_SIZE,
        )

    cdef void penalise_box(self, CentreBox box, float penalty) noexcept nogil:
        suppress_rect(
            self.scores, MAP_SIZE,
            round_to_rect(self.to_map_box(box, SUPPRESSION_SIZE), MAP_SIZE, MAP_SIZE), penalty
        )

    cdef float find_best_proposal(self, CentreBox* proposal) noexcept nogil:
        cdef Peak peak = find_maximum(self.scores, MAP_SIZE, self.valid)
        proposal[0] = self.to_frame_box(peak.x, peak.y)
        return peak.value

    cdef float snap_to_peak(self, CentreBox* box) noexcept nogil:
        cdef Rect window = round_to_rect(
            self.to_map_box(box[0], SNAP_WINDOW_SIZE), MAP_SIZE, MAP_SIZE
        )
        window.left = max(window.left, self.valid.left)
        window.right = min(window.right, self.valid.right)
        window.top = max(window.top, self.valid.top)
        window.bottom = min(window.bottom, self.valid.bottom)
        if window.left >= window.right or window.top >= window.bottom:
            return 0
        cdef Peak best = find_maximum(self.scores, MAP_SIZE, window)
        cdef CentreBox peak_box = self.to_frame_box(best.x, best.y)
        box.x, box.y = peak_box.x, peak_box.y
        return best.value
