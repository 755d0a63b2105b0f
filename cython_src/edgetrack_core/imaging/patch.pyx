"""Resamples a region of a frame to a patch of fixed size."""

cimport cython
from libc.string cimport memcpy, memset

from ..base.frame cimport BGR, YUV, Plane
from ..base.geometry cimport Rect, clamp, clamp_index, get_area, round_to_rect, scale_box
from ..base.simd cimport inlined, kernel, prefetch, u8_out, u16_out, u32_out, u64_out

cdef enum:
    WEIGHT_ONE = 16  # weights are sixteenths, so that two blends of a byte fit 16 bits
    CACHE_LINE = 64
    PREFETCH_ROWS = 3
    SHARED_ROWS_STEP = 14  # from which memory traffic dominates
    PLANE_DEPTH = 1  # 16-bit values for each pixel of a line
    COLOUR_DEPTH = 4
    FLAT_BLOCKS = 8  # blocks along each axis of the flatness test
    MAX_FLAT_RANGE = 3  # grey levels between block means that still count as noise


cdef struct Axis:
    float start, step  # the first patch pixel's centre and the pitch, in source pixel indices
    int count, length
    Py_ssize_t stride


cdef inline Axis create_axis(
    float centre, float size, int count, int length, Py_ssize_t stride
) noexcept nogil:
    cdef float step = size * length / count
    return Axis((centre - size / 2) * length + (step - 1) / 2, step, count, length, stride)


cdef inline float compute_jitter(int index) noexcept nogil:
    """From -1/2 to 1/2. A hash, so that it does not correlate with periodic textures."""
    cdef uint32_t bits = <uint32_t>(index + 1) * 0x9E3779B9U
    bits = (bits ^ bits >> 15) * 0x85EBCA6BU
    return <float><int>(bits >> 24) / 256 - <float>0.5


cdef inlined compute_column_taps(Taps taps, Axis axis, int tap_set, int depth) noexcept nogil:
    """Each of the four tap sets samples its own quarter of a wide footprint."""
    cdef float jitter_amplitude = axis.step / 4 if axis.step >= 4 else 0
    cdef float shift = (tap_set % 2 - <float>0.5) * axis.step / 2 if axis.step >= 2 else 0
    shift += (tap_set // 2 - <float>0.5) * jitter_amplitude
    cdef float position, fraction
    cdef int x, first
    cdef uint16_t weight
    for x in range(axis.count):
        position = (
            axis.start + x * axis.step + shift + jitter_amplitude * compute_jitter(4 * x + tap_set)
        )
        position = clamp(position, 0, axis.length - 1)
        first = min(<int>position, max(axis.length - 2, 0))
        fraction = position - first
        if axis.step >= 2 and 0 < position < axis.length - 1:
            fraction = 0.5
        weight = <int>(fraction * WEIGHT_ONE + <float>0.5)
        taps.offsets[x] = first * axis.stride
        if depth == PLANE_DEPTH:
            taps.weights[x] = weight
        else:
            taps.weights[2 * x] = taps.weights[2 * x + 1] = weight


cdef inline int select_source_row(
    Axis axis, float patch_row, float spacing, int index
) noexcept nogil:
    """Alternates even and odd rows, which cancels patterns at the Nyquist frequency."""
    cdef float position = axis.start + patch_row * axis.step
    cdef int odd = index & 1
    position += max(spacing - 2, <float>0) * compute_jitter(index)
    position = clamp(position - odd, -1, axis.length)
    return clamp_index((<int>(position + 1) & ~1) + odd, 0, axis.length - 1)


cdef inlined compute_row_taps(Taps upper, Taps lower, Axis axis, bint shared_rows) noexcept nogil:
    cdef float position
    cdef int y, first, second
    for y in range(axis.count):
        lower.weights[y] = WEIGHT_ONE // 2
        if shared_rows:
            first = select_source_row(axis, y - <float>0.5, axis.step, y)
            second = select_source_row(axis, y + <float>0.5, axis.step, y + 1)
        elif axis.step < 4:
            position = clamp(axis.start + y * axis.step, 0, axis.length - 1)
            first = <int>position
            second = min(first + 1, axis.length - 1)
            if axis.step < 2:
                lower.weights[y] = <int>((position - first) * WEIGHT_ONE + <float>0.5)
        else:
            first = select_source_row(axis, y - <float>0.25, axis.step / 2, 2 * y)
            second = select_source_row(axis, y + <float>0.25, axis.step / 2, 2 * y + 1)
        upper.offsets[y], lower.offsets[y] = first * axis.stride, second * axis.stride


cdef inlined blend_plane_row(
    u16_out line, u16_out pairs, const uint8_t* row, Taps taps, Py_ssize_t step, Py_ssize_t width
) noexcept nogil:
    """`step` is the number of bytes from a pixel to its neighbour."""
    cdef const uint8_t* neighbours = row + step
    cdef Py_ssize_t x, i
    if step == 1:
        for x in range(width // 4):
            for i in range(4):
                memcpy(pairs + 4 * x + i, row + taps.offsets[4 * x + i], 2)
    else:
        for x in range(width // 4):
            for i in range(4):
                pairs[4 * x + i] = (
                    row[taps.offsets[4 * x + i]] | neighbours[taps.offsets[4 * x + i]] << 8
                )
    for x in range(width):
        line[x] = (
            (pairs[x] & 255) * (WEIGHT_ONE - taps.weights[x]) + (pairs[x] >> 8) * taps.weights[x]
        )


cdef inlined blend_grey16_row(
    u16_out line, const uint8_t* row, Taps taps, Py_ssize_t step, Py_ssize_t width,
    uint16_t* pairs, float black_level, float gain
) noexcept nogil:
    cdef Py_ssize_t x
    cdef float total
    for x in range(width):
        memcpy(pairs + x, row + taps.offsets[x], 2)
        memcpy(pairs + width + x, row + taps.offsets[x] + step, 2)
    for x in range(width):
        total = pairs[x] * (WEIGHT_ONE - taps.weights[x]) + pairs[width + x] * taps.weights[x]
        line[x] = clamp_index(<int>((total - black_level * WEIGHT_ONE) * gain), 0, 255 * WEIGHT_ONE)


cdef inlined gather_words(
    u32_out halves, u64_out pairs, const uint8_t* row, const Py_ssize_t* offsets, int step,
    Py_ssize_t width
) noexcept nogil:
    """Loads both pixels of a pair at once, which over-reads by up to two bytes."""
    cdef Py_ssize_t x, i
    for x in range(width // 8):
        for i in range(8):
            memcpy(pairs + 8 * x + i, row + offsets[8 * x + i], 8)
    for x in range(width):
        halves[x], halves[width + x] = <uint32_t>pairs[x], <uint32_t>(pairs[x] >> 8 * step)


cdef inlined gather_bytes(
    u32_out halves, const uint8_t* row, const Py_ssize_t* offsets, Py_ssize_t channel_stride,
    Py_ssize_t width
) noexcept nogil:
    cdef const uint8_t* pixel
    cdef Py_ssize_t x
    for x in range(width):
        pixel = row + offsets[x]
        halves[x] = pixel[0] | pixel[channel_stride] << 8 | pixel[2 * channel_stride] << 16


cdef inlined blend_colour_row(
    u16_out line, const uint8_t* halves, const uint16_t* weights, Py_ssize_t width
) noexcept nogil:
    """`line` holds every pixel's first and third channels, then its second and padding."""
    cdef uint16_t left, right, complement
    cdef Py_ssize_t x
    for x in range(2 * width):
        memcpy(&left, halves + 2 * x, 2)
        memcpy(&right, halves + 4 * width + 2 * x, 2)
        complement = WEIGHT_ONE - weights[x]
        line[x] = (left & 255) * complement + (right & 255) * weights[x]
        line[2 * width + x] = (left >> 8) * complement + (right >> 8) * weights[x]


cdef inlined blend_horizontally(
    uint16_t* line, const Plane* plane, Py_ssize_t row_offset, Taps taps, Scratch* scratch,
    int width, int depth
) noexcept nogil:
    cdef const uint8_t* row = plane.data + row_offset
    cdef Py_ssize_t step = plane.pixel_stride if plane.width > 1 else 0
    # An over-read is unsafe only in the row at the highest address.
    cdef bint can_overread = max(0, (plane.height - 1) * plane.row_stride) - row_offset >= 2
    if depth == PLANE_DEPTH and plane.gain:
        blend_grey16_row(
            line, row, taps, step, width, <uint16_t*>scratch.pairs, plane.black_level, plane.gain
        )
        return
    if depth == PLANE_DEPTH:
        blend_plane_row(line, <uint16_t*>scratch.pairs, row, taps, step, width)
        return
    if plane.channel_stride == 1 and 3 <= step <= 4 and can_overread:
        gather_words(scratch.halves, scratch.pairs, row, taps.offsets, step, width)
    else:
        gather_bytes(scratch.halves, row, taps.offsets, plane.channel_stride, width)
        gather_bytes(scratch.halves + width, row + step, taps.offsets, plane.channel_stride, width)
    blend_colour_row(line, <const uint8_t*>scratch.halves, taps.weights, width)


ctypedef fused pixel_type:
    uint8_t
    uint16_t


cdef inlined blend_vertically(
    pixel_type* out, const uint16_t* upper, const uint16_t* lower, uint16_t weight, Py_ssize_t size
) noexcept nogil:
    cdef uint16_t complement = WEIGHT_ONE - weight
    cdef Py_ssize_t x
    for x in range(size):
        out[x] = <uint16_t>(upper[x] * complement + lower[x] * weight + 128) >> 8


cdef inline uint32_t load_word(const uint16_t* values, Py_ssize_t index) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, values + 2 * index, 4)
    return word


cdef inlined convert_luma(
    u8_out luma, const uint16_t* pixels, Py_ssize_t width, bint is_rgb
) noexcept nogil:
    """One multiplication weights blue and red, and sums them in the word's upper half."""
    cdef uint32_t weights = 66 << 16 | 25 if is_rgb else 25 << 16 | 66
    cdef Py_ssize_t x
    for x in range(width):
        luma[x] = (
            load_word(pixels, x) * weights + load_word(pixels, width + x) * (129U << 16)
            + (4224U << 16)
        ) >> 24


cdef inlined convert_chroma(
    u8_out u, u8_out v, const uint16_t* pixels, Py_ssize_t width, bint is_rgb
) noexcept nogil:
    """Averages two rows of pixels in 2 by 2 blocks."""
    cdef uint32_t outer, inner
    cdef uint16_t blue, green, red
    cdef Py_ssize_t x
    for x in range(width // 2):
        outer = (
            load_word(pixels, 2 * x) + load_word(pixels, 2 * x + 1) + 0x20002
            + load_word(pixels, 2 * width + 2 * x) + load_word(pixels, 2 * width + 2 * x + 1)
        )
        inner = (
            load_word(pixels, width + 2 * x) + load_word(pixels, width + 2 * x + 1) + 2
            + load_word(pixels, 3 * width + 2 * x) + load_word(pixels, 3 * width + 2 * x + 1)
        )
        blue = outer >> (18 if is_rgb else 2) & 0xFF
        red = outer >> (2 if is_rgb else 18) & 0xFF
        green = inner >> 2 & 0xFF
        u[x] = <uint16_t>(112 * blue - 74 * green - 38 * red + 32896) >> 8
        v[x] = <uint16_t>(112 * red - 94 * green - 18 * blue + 32896) >> 8


cdef inlined prefetch_row(
    const Plane* plane, const Scratch* scratch, int y, int width, int columns_per_line
) noexcept nogil:
    """A new frame is not cached, and these reads are too sparse for the hardware prefetcher."""
    cdef const uint8_t* row
    cdef int lower, x
    for lower in range(2):
        row = plane.data + scratch.rows[lower].offsets[y]
        if y == 0 or scratch.rows[lower].offsets[y] != scratch.rows[1].offsets[y - 1]:
            x = width - 1
            while x > 0:
                prefetch(row + scratch.columns[lower].offsets[x])
                x -= columns_per_line
            prefetch(row + scratch.columns[lower].offsets[0])


cdef inlined resample_region(
    uint8_t** outputs, int width, int height, Plane plane, CentreBox region, Scratch* scratch,
    int depth
) noexcept nogil:
    """`region` is normalised by the plane's width and height."""
    cdef Axis x_axis = create_axis(region.x, region.w, width, plane.width, plane.pixel_stride)
    cdef Axis y_axis = create_axis(region.y, region.h, height, plane.height, plane.row_stride)
    cdef bint shared_rows = y_axis.step >= scratch.shared_rows_step
    cdef float pitch = x_axis.step * max(plane.pixel_stride, -plane.pixel_stride)
    cdef int columns_per_line = <int>clamp(CACHE_LINE / (pitch + 1), 1, width)
    cdef int tap_set_count = 4 if x_axis.step >= 4 else 2
    cdef Py_ssize_t size = width * depth
    cdef bint is_rgb = plane.channel_stride < 0
    cdef Py_ssize_t cached_rows[2]  # source row in each line buffer, to blend it only once
    cdef uint16_t* lines[2]
    cdef uint16_t* pixels
    cdef int y, lower, tap_set, chroma_offset
    if is_rgb:
        plane.data += 2 * plane.channel_stride
        plane.channel_stride = -plane.channel_stride
    compute_row_taps(scratch.rows[0], scratch.rows[1], y_axis, shared_rows)
    for tap_set in range(tap_set_count):
        compute_column_taps(scratch.columns[tap_set], x_axis, tap_set, depth)
    lines[0], lines[1] = scratch.lines, scratch.lines + size
    for y in range(min(PREFETCH_ROWS, height)):
        prefetch_row(&plane, scratch, y, width, columns_per_line)
    for y in range(height):
        if y + PREFETCH_ROWS < height:
            prefetch_row(&plane, scratch, y + PREFETCH_ROWS, width, columns_per_line)
        if (
            y > 0 and (shared_rows or x_axis.step < 2)
            and cached_rows[1] == scratch.rows[0].offsets[y]
        ):
            lines[0], lines[1], cached_rows[0], cached_rows[1] = (
                lines[1], lines[0], cached_rows[1], cached_rows[0]
            )
        for lower in range(2):
            if y == 0 or cached_rows[lower] != scratch.rows[lower].offsets[y]:
                cached_rows[lower] = scratch.rows[lower].offsets[y]
                tap_set = (y if shared_rows else 2 * y) + lower & tap_set_count - 1
                blend_horizontally(
                    lines[lower], &plane, cached_rows[lower], scratch.columns[tap_set], scratch,
                    width, depth
                )
        if depth == PLANE_DEPTH:
            blend_vertically(
                outputs[0] + y * width, lines[0], lines[1], scratch.rows[1].weights[y], size
            )
            continue
        pixels = scratch.pixels + (y & 1) * size
        blend_vertically(pixels, lines[0], lines[1], scratch.rows[1].weights[y], size)
        convert_luma(outputs[0] + y * width, pixels, width, is_rgb)
        if y & 1 and outputs[1] != NULL:
            chroma_offset = y // 2 * (width // 2)
            convert_chroma(
                outputs[1] + chroma_offset, outputs[2] + chroma_offset, scratch.pixels, width,
                is_rgb
            )


cdef kernel resample_plane(
    uint8_t* output, int width, int height, const Plane* plane, CentreBox region, Scratch* scratch
) noexcept nogil:
    resample_region(&output, width, height, plane[0], region, scratch, PLANE_DEPTH)


cdef kernel resample_colour(
    uint8_t** outputs, int width, int height, const Plane* plane, CentreBox region, Scratch* scratch
) noexcept nogil:
    resample_region(outputs, width, height, plane[0], region, scratch, COLOUR_DEPTH)


cdef bint is_flat(const uint8_t* plane, int width, int height, CentreBox box) noexcept nogil:
    cdef CentreBox block = scale_box(box, <float>1 / FLAT_BLOCKS)
    cdef Rect rect
    cdef float mean, minimum = 255, maximum = 0
    cdef int i, x, y, total
    for i in range(FLAT_BLOCKS * FLAT_BLOCKS):
        block.x = box.x + (i % FLAT_BLOCKS - (FLAT_BLOCKS - 1) / <float>2) * block.w
        block.y = box.y + (i // FLAT_BLOCKS - (FLAT_BLOCKS - 1) / <float>2) * block.h
        rect, total = round_to_rect(block, width, height), 0
        for y in range(rect.top, rect.bottom):
            for x in range(rect.left, rect.right):
                total += plane[y * width + x]
        mean = <float>total / get_area(rect)
        minimum, maximum = min(minimum, mean), max(maximum, mean)
        if maximum - minimum > MAX_FLAT_RANGE:
            return False
    return True


@cython.final
cdef class Patch:
    def __init__(self, Memory memory, int width, int height, bint has_colour):
        self.width, self.height = width, height
        self.scratch.shared_rows_step = SHARED_ROWS_STEP
        memory.scratch.reserve(&self.luma, width * height)
        if has_colour:
            memory.scratch.reserve(&self.chroma_u, width * height // 4)
            memory.scratch.reserve(&self.chroma_v, width * height // 4)
        for i in range(4):
            memory.scratch.reserve(&self.scratch.columns[i].offsets, width * sizeof(Py_ssize_t))
            memory.scratch.reserve(&self.scratch.columns[i].weights, 2 * width * sizeof(uint16_t))
        for i in range(2):
            memory.scratch.reserve(&self.scratch.rows[i].offsets, height * sizeof(Py_ssize_t))
        memory.scratch.reserve(&self.scratch.rows[1].weights, height * sizeof(uint16_t))
        memory.scratch.reserve(&self.scratch.pairs, width * sizeof(uint64_t))
        memory.scratch.reserve(&self.scratch.halves, 2 * width * sizeof(uint32_t))
        memory.scratch.reserve(&self.scratch.lines, 2 * COLOUR_DEPTH * width * sizeof(uint16_t))
        memory.scratch.reserve(&self.scratch.pixels, 2 * COLOUR_DEPTH * width * sizeof(uint16_t))

    cdef void sample(self, const Frame* frame, CentreBox region) noexcept nogil:
        cdef uint8_t* outputs[3]
        cdef int i
        cdef CentreBox normalised = CentreBox(
            region.x / frame.width, region.y / frame.height,
            region.w / frame.width, region.h / frame.height,
        )
        self.region = region
        outputs[0], outputs[1], outputs[2] = self.luma, self.chroma_u, self.chroma_v
        if frame.layout == BGR:
            resample_colour(
                outputs, self.width, self.height, frame.planes, normalised, &self.scratch
            )
            return
        resample_plane(self.luma, self.width, self.height, frame.planes, normalised, &self.scratch)
        if self.chroma_u == NULL:
            return
        for i in range(1, 3):
            if frame.layout == YUV:
                resample_plane(
                    outputs[i], self.width // 2, self.height // 2, &frame.planes[i], normalised,
                    &self.scratch,
                )
            else:
                memset(outputs[i], 128, self.width * self.height // 4)

    cdef bint is_blank(self, CentreBox box) noexcept nogil:
        box = scale_box(box, 1.3)  # a uniform object is visible only by its outline
        cdef CentreBox half = CentreBox(box.x / 2, box.y / 2, box.w / 2, box.h / 2)
        return is_flat(self.luma, self.width, self.height, box) and (
            self.chroma_u == NULL
            or is_flat(self.chroma_u, self.width // 2, self.height // 2, half)
            and is_flat(self.chroma_v, self.width // 2, self.height // 2, half)
        )

    cdef CentreBox to_patch(self, CentreBox box) noexcept nogil:
        cdef float scale_x = self.width / self.region.w
        cdef float scale_y = self.height / self.region.h
        return CentreBox(
            (box.x - self.region.x) * scale_x + self.width // 2,
            (box.y - self.region.y) * scale_y + self.height // 2,
            box.w * scale_x, box.h * scale_y,
        )

    cdef CentreBox to_frame(self, CentreBox box) noexcept nogil:
        cdef float step_x = self.region.w / self.width
        cdef float step_y = self.region.h / self.height
        return CentreBox(
            (box.x - self.width // 2) * step_x + self.region.x,
            (box.y - self.height // 2) * step_y + self.region.y,
            box.w * step_x, box.h * step_y,
        )
