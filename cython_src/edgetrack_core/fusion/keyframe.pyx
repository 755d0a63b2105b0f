"""Follows an unchanged target without the networks."""

cimport cython

from ..base.geometry cimport BoxOffset, apply_offset, compute_offset
from ..base.memory cimport Memory
from ..imaging.alignment cimport KEYFRAME_AREA, Alignment


@cython.final
cdef class Keyframe:
    def __init__(self, Memory memory, Workspace workspace):
        self.workspace = workspace
        memory.state.reserve(&self.pixels, KEYFRAME_AREA)

    cdef void store(self, const Frame* frame, CentreBox box) noexcept nogil:
        self.workspace.aligner.sample_patch(frame, box, &self.workspace.features.reticle)
        self.workspace.aligner.copy_keyframe(self.pixels)
        self.is_valid = True

    cdef bint align_box(
        self, const Frame* frame, CentreBox* box, float scale_gain, float elapsed
    ) noexcept nogil:
        if not self.is_valid:
            return False
        self.workspace.aligner.sample_patch(frame, box[0], &self.workspace.features.reticle)
        cdef Alignment alignment = self.workspace.aligner.align_keyframe(self.pixels)
        if not alignment.residual < self.workspace.parameters.max_alignment_residual:
            return False
        cdef BoxOffset offset = compute_offset(box[0], alignment.box)
        offset.log_w = offset.log_h = scale_gain * offset.log_w
        box[0] = apply_offset(box[0], offset, 1)
        self.age += max(elapsed, <float>1)
        return True

    cdef bint is_expired(self) noexcept nogil:
        return self.age > self.workspace.parameters.max_keyframe_age
