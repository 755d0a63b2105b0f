# A reticle that the camera has burnt into its video: thin horizontal and vertical strokes of one
# intensity, with or without a dark outline. Over a small target it would be learnt as the target,
# so the strokes are inpainted in each patch.

from ..base.frame cimport Frame
from ..base.geometry cimport CentreBox
from .patch cimport Patch

cdef enum:
    MAX_STROKES = 8


# In pixels of the frame's first plane. A line is a row or, for a vertical stroke, a column.
cdef struct Stroke:
    bint is_vertical, has_outline
    bint is_visible  # in the current frame
    int line, start, end  # its first line, and the range [start, end) along that
    int intensity
    CentreBox box  # in frame coordinates, with the outline


cdef struct Reticle:
    int stroke_count
    Stroke strokes[MAX_STROKES]


# Drops the strokes that are not visible, and adds those found round `target`.
cdef void detect_strokes(Reticle* reticle, const Frame* frame, CentreBox target) noexcept nogil
# Sets `is_visible`. A line that was part of the scene fails this as soon as it moves.
cdef void verify_strokes(Reticle* reticle, const Frame* frame) noexcept nogil
cdef void inpaint_strokes(const Reticle* reticle, Patch patch) noexcept nogil
