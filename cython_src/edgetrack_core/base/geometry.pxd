from libc.math cimport expf, logf, sqrtf


# A box as centre and size; Python's Box is corner and size. Pixel i covers [i, i + 1).
cdef struct CentreBox:
    float x, y, w, h


# An integer rectangle in a patch or map: [left, right) by [top, bottom).
cdef struct Rect:
    int left, top, right, bottom


cdef inline float clamp(float value, float low, float high) noexcept nogil:
    """Maps NaN to `low`."""
    value = value if value > low else low
    return value if value < high else high


cdef inline int clamp_index(int value, int low, int high) noexcept nogil:
    return min(max(value, low), high)


cdef inline Rect round_to_rect(CentreBox box, int width, int height) noexcept nogil:
    """Rounds `box` to a non-empty rectangle inside a `width` by `height` map."""
    cdef Rect rect
    rect.left = <int>clamp(box.x - box.w / 2 + 0.5, 0, width - 1)
    rect.top = <int>clamp(box.y - box.h / 2 + 0.5, 0, height - 1)
    rect.right = <int>clamp(box.x + box.w / 2 + 0.5, rect.left + 1, width)
    rect.bottom = <int>clamp(box.y + box.h / 2 + 0.5, rect.top + 1, height)
    return rect


cdef inline int get_area(Rect rect) noexcept nogil:
    return (rect.right - rect.left) * (rect.bottom - rect.top)


cdef inline float compute_iou(CentreBox a, CentreBox b) noexcept nogil:
    """Intersection over union."""
    cdef float w = clamp((a.w + b.w) / 2 - abs(a.x - b.x), 0, min(a.w, b.w))
    cdef float h = clamp((a.h + b.h) / 2 - abs(a.y - b.y), 0, min(a.h, b.h))
    return w * h / (a.w * a.h + b.w * b.h - w * h)


cdef inline float compute_normalised_distance(CentreBox a, CentreBox b) noexcept nogil:
    """The distance between the centres, normalised by the width and height of `b`."""
    cdef float dx = (a.x - b.x) / b.w, dy = (a.y - b.y) / b.h
    return sqrtf(dx * dx + dy * dy)


cdef inline float compute_visible_fraction(CentreBox box, float width, float height) noexcept nogil:
    """The fraction of `box` inside the frame; of the frame's extent, if that is smaller."""
    return (
        clamp((min(box.x, width - box.x) + box.w / 2) / min(box.w, width), 0, 1)
        * clamp((min(box.y, height - box.y) + box.h / 2) / min(box.h, height), 0, 1)
    )


cdef inline CentreBox scale_box(CentreBox box, float factor) noexcept nogil:
    return CentreBox(box.x, box.y, box.w * factor, box.h * factor)


# From one box to another: the shift over the geometric mean of their sizes, and the log scales.
cdef struct BoxOffset:
    float x, y, log_w, log_h


cdef inline BoxOffset compute_offset(CentreBox start, CentreBox end) noexcept nogil:
    return BoxOffset(
        (end.x - start.x) / sqrtf(start.w * end.w), (end.y - start.y) / sqrtf(start.h * end.h),
        logf(end.w / start.w), logf(end.h / start.h),
    )


cdef inline CentreBox apply_offset(CentreBox box, BoxOffset offset, float gain) noexcept nogil:
    """A `gain` of -1 undoes a `gain` of 1."""
    cdef float w = box.w * expf(gain * offset.log_w), h = box.h * expf(gain * offset.log_h)
    return CentreBox(
        box.x + gain * offset.x * sqrtf(box.w * w), box.y + gain * offset.y * sqrtf(box.h * h), w, h
    )


cdef inline BoxOffset scale_offset(BoxOffset offset, float gain) noexcept nogil:
    return BoxOffset(gain * offset.x, gain * offset.y, gain * offset.log_w, gain * offset.log_h)


# Camera motion between two frames: x' = xx * x + xy * y + x0, y' = yx * x + yy * y + y0.
cdef struct AffineTransform:
    float xx, xy, x0, yx, yy, y0


cdef inline CentreBox warp_box(CentreBox box, const AffineTransform* motion) noexcept nogil:
    """Transforms the centre and scales the size. A rotation leaves the size unchanged."""
    return CentreBox(
        motion.xx * box.x + motion.xy * box.y + motion.x0,
        motion.yx * box.x + motion.yy * box.y + motion.y0,
        box.w * sqrtf(motion.xx * motion.xx + motion.yx * motion.yx),
        box.h * sqrtf(motion.xy * motion.xy + motion.yy * motion.yy),
    )
