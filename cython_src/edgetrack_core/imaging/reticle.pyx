"""Detects and inpaints the strokes of a burnt-in reticle."""

from libc.stdint cimport uint8_t

from ..base.frame cimport BGR, GREY16, Plane
from ..base.geometry cimport Rect, clamp, compute_iou, round_to_rect

cdef enum:
    # Pixels
    MIN_LENGTH = 10
    MAX_THICKNESS = 4
    MAX_OUTLINE = 3
    MARGIN = MAX_THICKNESS + MAX_OUTLINE + 1  # lines that the tests read on each side
    MIN_WINDOW = 48
    MAX_WINDOW = 96
    # Grey levels
    TOLERANCE = 12
    MIN_CONTRAST = 64
    MAX_BLACK = 32
    MIN_WHITE = 215

cdef float MIN_MATCHING_FRACTION = 0.75  # of a line, which other strokes may cross
cdef float MIN_TARGET_IOU = 0.2
cdef float WINDOW_SCALE = 2  # box sizes


# The first plane, or its green channel, in which every pure colour is black or white.
cdef struct Lines:
    const uint8_t* data
    Py_ssize_t line_stride, pixel_stride
    int count, length


cdef inline Lines get_lines(const Frame* frame, bint is_vertical) noexcept nogil:
    cdef Plane plane = frame.planes[0]
    plane.data += plane.channel_stride * (frame.layout == BGR)
    if is_vertical:
        return Lines(plane.data, plane.pixel_stride, plane.row_stride, plane.width, plane.height)
    return Lines(plane.data, plane.row_stride, plane.pixel_stride, plane.height, plane.width)


cdef inline int get_intensity(const Lines* lines, int line, int position) noexcept nogil:
    return lines.data[line * lines.line_stride + position * lines.pixel_stride]


cdef bint is_line_in_range(
    const Lines* lines, const Stroke* stroke, int line, int low, int high
) noexcept nogil:
    """Whether most intensities of `line`, along the stroke, are from `low` to `high`."""
    cdef int position
    cdef int allowed_count = <int>((1 - MIN_MATCHING_FRACTION) * (stroke.end - stroke.start))
    for position in range(stroke.start, stroke.end):
        allowed_count -= not low <= get_intensity(lines, line, position) <= high
        if allowed_count < 0:
            return False
    return True


cdef inline bint has_intensity(const Lines* lines, const Stroke* stroke, int line) noexcept nogil:
    return is_line_in_range(
        lines, stroke, line, stroke.intensity - 2 * TOLERANCE, stroke.intensity + 2 * TOLERANCE
    )


cdef inline bint has_contrast(const Lines* lines, const Stroke* stroke, int line) noexcept nogil:
    if stroke.intensity <= MAX_BLACK:
        return is_line_in_range(lines, stroke, line, stroke.intensity + MIN_CONTRAST, 255)
    return is_line_in_range(lines, stroke, line, 0, stroke.intensity - MIN_CONTRAST)


cdef bint measure_stroke(const Lines* lines, Stroke* stroke) noexcept nogil:
    """Returns whether a run of one intensity is a stroke's first line. If so it sets `box`, with x
    along the lines."""
    cdef int before = stroke.line - 1, after = stroke.line + 1, outline = 0
    if not has_contrast(lines, stroke, before):
        return False
    while after - stroke.line < MAX_THICKNESS and has_intensity(lines, stroke, after):
        after += 1
    if not has_contrast(lines, stroke, after):
        return False
    while (
        outline < MAX_OUTLINE and is_line_in_range(lines, stroke, before - outline, 0, MAX_BLACK)
        and is_line_in_range(lines, stroke, after + outline, 0, MAX_BLACK)
    ):
        outline += 1
    stroke.box = CentreBox(
        (stroke.start + stroke.end) / <float>2, (stroke.line + after) / <float>2,
        stroke.end - stroke.start + 2 * outline, after - stroke.line + 2 * outline,
    )
    stroke.has_outline = outline > 0
    return stroke.has_outline or not MAX_BLACK < stroke.intensity < MIN_WHITE


cdef void remove_invisible_strokes(Reticle* reticle) noexcept nogil:
    cdef int i, count = 0
    for i in range(reticle.stroke_count):
        reticle.strokes[count] = reticle.strokes[i]
        count += reticle.strokes[i].is_visible
    reticle.stroke_count = count


cdef void add_stroke(
    Reticle* reticle, const Frame* frame, Stroke stroke, CentreBox target
) noexcept nogil:
    cdef CentreBox box = stroke.box
    cdef float scale_x = frame.width / frame.planes[0].width
    cdef float scale_y = frame.height / frame.planes[0].height
    cdef Stroke* other
    cdef int i
    if stroke.is_vertical:
        box = CentreBox(box.y, box.x, box.h, box.w)
    box = CentreBox(box.x * scale_x, box.y * scale_y, box.w * scale_x, box.h * scale_y)
    stroke.box = box
    if not stroke.has_outline and compute_iou(box, target) > MIN_TARGET_IOU and (
        box.w <= target.w and box.h <= target.h
    ):
        return  # the target is itself a thin line
    # A part of an outline can pass for a dark stroke, so of two that overlap the larger stays.
    for i in range(reticle.stroke_count):
        other = reticle.strokes + i
        if other.is_vertical == stroke.is_vertical and compute_iou(other.box, box) > 0:
            if other.box.w * other.box.h >= box.w * box.h:
                return
            other.is_visible = False
    remove_invisible_strokes(reticle)
    if reticle.stroke_count < MAX_STROKES:
        reticle.strokes[reticle.stroke_count] = stroke
        reticle.stroke_count += 1


cdef void scan_lines(
    Reticle* reticle, const Frame* frame, bint is_vertical, CentreBox window, CentreBox target
) noexcept nogil:
    """`window` has x along the lines. A stroke is followed beyond it."""
    cdef Lines lines = get_lines(frame, is_vertical)
    cdef Rect rect = round_to_rect(window, lines.length, lines.count)
    cdef Stroke stroke
    cdef int line, position, intensity, start, end
    stroke.is_vertical, stroke.is_visible = is_vertical, True
    for line in range(max(rect.top, MARGIN), min(rect.bottom, lines.count - MARGIN)):
        position = rect.left
        while position < rect.right:
            intensity = get_intensity(&lines, line, position)
            start, end = position, position + 1
            if abs(intensity - get_intensity(&lines, line - 1, position)) >= MIN_CONTRAST:
                while start > max(rect.left - MAX_WINDOW, 0) and (
                    abs(get_intensity(&lines, line, start - 1) - intensity) <= TOLERANCE
                ):
                    start -= 1
                while end < min(rect.right + MAX_WINDOW, lines.length) and (
                    abs(get_intensity(&lines, line, end) - intensity) <= TOLERANCE
                ):
                    end += 1
            if end - start >= MIN_LENGTH:
                stroke.line, stroke.start, stroke.end = line, start, end
                stroke.intensity = intensity
                if measure_stroke(&lines, &stroke):
                    add_stroke(reticle, frame, stroke, target)
            position = max(end, position + MIN_LENGTH // 2)


cdef void detect_strokes(Reticle* reticle, const Frame* frame, CentreBox target) noexcept nogil:
    cdef float scale_x = frame.planes[0].width / frame.width
    cdef float scale_y = frame.planes[0].height / frame.height
    cdef float x = target.x * scale_x, y = target.y * scale_y
    cdef float w = clamp(WINDOW_SCALE * target.w * scale_x, MIN_WINDOW, MAX_WINDOW)
    cdef float h = clamp(WINDOW_SCALE * target.h * scale_y, MIN_WINDOW, MAX_WINDOW)
    verify_strokes(reticle, frame)
    remove_invisible_strokes(reticle)
    if frame.layout != GREY16:
        scan_lines(reticle, frame, False, CentreBox(x, y, w, h), target)
        scan_lines(reticle, frame, True, CentreBox(y, x, h, w), target)


cdef void verify_strokes(Reticle* reticle, const Frame* frame) noexcept nogil:
    cdef Stroke* stroke
    cdef Lines lines
    cdef int i
    for i in range(reticle.stroke_count):
        stroke = reticle.strokes + i
        lines = get_lines(frame, stroke.is_vertical)
        stroke.is_visible = (
            stroke.line < lines.count and stroke.end <= lines.length
            and has_intensity(&lines, stroke, stroke.line)
        )


cdef void interpolate_across(
    uint8_t* plane, int size, CentreBox box, bint is_vertical
) noexcept nogil:
    """Fills every pixel that `box` touches, from the lines on its two sides."""
    cdef int line_stride = 1 if is_vertical else size, pixel_stride = size if is_vertical else 1
    cdef int line, position, before, after
    cdef uint8_t* pixels
    if is_vertical:
        box = CentreBox(box.y, box.x, box.h, box.w)
    if 2 * abs(box.x - size // 2) > box.w + size or 2 * abs(box.y - size // 2) > box.h + size:
        return
    cdef Rect rect = round_to_rect(CentreBox(box.x, box.y, box.w + 1, box.h + 1), size, size)
    if rect.bottom - rect.top == size:
        return
    cdef int first = rect.top - 1 if rect.top else rect.bottom
    cdef int last = rect.bottom if rect.bottom < size else first
    for position in range(rect.left, rect.right):
        pixels = plane + position * pixel_stride
        before, after = pixels[first * line_stride], pixels[last * line_stride]
        for line in range(rect.top, rect.bottom):
            pixels[line * line_stride] = (
                before + (after - before) * (line - rect.top + 1) // (rect.bottom - rect.top + 1)
            )


cdef void inpaint_strokes(const Reticle* reticle, Patch patch) noexcept nogil:
    """`patch` is square."""
    cdef const Stroke* stroke
    cdef CentreBox box
    cdef int i
    for i in range(reticle.stroke_count):
        stroke = reticle.strokes + i
        if stroke.is_visible:
            # Interpolation spreads a pixel by half a pixel, and a subsampled chroma by more.
            box = stroke.box
            box = patch.to_patch(CentreBox(box.x, box.y, box.w + 1, box.h + 1))
            interpolate_across(patch.luma, patch.width, box, stroke.is_vertical)
            if patch.chroma_u == NULL:
                continue
            box = CentreBox(box.x / 2, box.y / 2, box.w / 2 + 1, box.h / 2 + 1)
            interpolate_across(patch.chroma_u, patch.width // 2, box, stroke.is_vertical)
            interpolate_across(patch.chroma_v, patch.width // 2, box, stroke.is_vertical)
