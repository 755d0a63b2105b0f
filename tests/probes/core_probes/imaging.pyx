"""Exposes the imaging kernels, for comparison with NumPy references."""

import numpy as np

from edgetrack_core.base.frame cimport Frame, close_frame, open_frame, update_intensity_range
from edgetrack_core.base.geometry cimport CentreBox, Rect
from edgetrack_core.base.memory cimport Memory
from edgetrack_core.imaging.alignment cimport KEYFRAME_AREA, Aligner, Alignment
from edgetrack_core.imaging.colours cimport COLOUR_BINS, ColourMap
from edgetrack_core.imaging.integral cimport IntegralImage
from edgetrack_core.imaging.patch cimport Patch
from edgetrack_core.imaging.reticle cimport Reticle, detect_strokes, inpaint_strokes


cdef object copy_array(const void* data, dtype, tuple shape):
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    return np.frombuffer((<const char*>data)[:size], dtype).reshape(shape)


cdef int sample_patch(Patch patch, tuple arrays, tuple region) except -1:
    cdef Frame frame
    cdef float low = 0, high = 0
    cdef CentreBox box = CentreBox(region[0], region[1], region[2], region[3])
    try:
        open_frame(&frame, arrays)
        update_intensity_range(&frame, box, &low, &high, 1)
        patch.sample(&frame, box)
    finally:
        close_frame(&frame)
    return 0


cdef Rect create_rect(tuple edges):
    return Rect(edges[0], edges[1], edges[2], edges[3])


def crop_patch(tuple arrays, tuple region, int size):
    """Resamples `region` (centre and size) to a square I420 image. `size` is a multiple of 8."""
    cdef Memory memory = Memory()
    cdef Patch patch = Patch(memory, size, size, True)
    cdef int pixel_count = size * size
    memory.commit()
    sample_patch(patch, arrays, region)
    return (
        patch.luma[:pixel_count] + patch.chroma_u[:pixel_count // 4]
        + patch.chroma_v[:pixel_count // 4]
    )


def remove_reticle(tuple arrays, tuple target, int size):
    """The stroke count round `target` (centre and size), and the inpainted luma there at 1:1."""
    cdef Memory memory = Memory()
    cdef Patch patch = Patch(memory, size, size, True)
    cdef Reticle reticle
    cdef Frame frame
    memory.commit()
    sample_patch(patch, arrays, (target[0], target[1], size, size))
    reticle.stroke_count = 0
    try:
        open_frame(&frame, arrays)
        detect_strokes(&reticle, &frame, CentreBox(target[0], target[1], target[2], target[3]))
    finally:
        close_frame(&frame)
    inpaint_strokes(&reticle, patch)
    return reticle.stroke_count, copy_array(patch.luma, np.uint8, (size, size))


def align_frames(tuple first_arrays, tuple second_arrays, tuple target):
    """Aligns two frames at `target` (centre and size). Returns the box, the residual, and the
    frames' patches."""
    cdef Memory memory = Memory()
    cdef Aligner aligner = Aligner(memory)
    cdef unsigned char keyframe[KEYFRAME_AREA]
    cdef Reticle reticle
    cdef Frame frame
    cdef CentreBox box = CentreBox(target[0], target[1], target[2], target[3])
    memory.commit()
    reticle.stroke_count, patches = 0, []
    for arrays in (first_arrays, second_arrays):
        aligner.copy_keyframe(keyframe)
        try:
            open_frame(&frame, arrays)
            aligner.sample_patch(&frame, box, &reticle)
        finally:
            close_frame(&frame)
        patches.append(copy_array(aligner.patch.luma, np.uint8, (aligner.patch.width,) * 2))
    cdef Alignment alignment = aligner.align_keyframe(keyframe)
    box = alignment.box
    return (box.x, box.y, box.w, box.h), alignment.residual, patches


def compute_integral_image(image):
    cdef Memory memory = Memory()
    height, width = image.shape
    cdef IntegralImage integral = IntegralImage(memory, width, height)
    cdef bytes pixels = image.tobytes()
    memory.commit()
    integral.build(pixels)
    return copy_array(integral.sums, np.int32, (height + 1, width + 1))


def count_patch_colours(tuple arrays, tuple region, int size, tuple inner, tuple gap, tuple outer):
    cdef Memory memory = Memory()
    cdef Patch patch = Patch(memory, size, size, True)
    cdef ColourMap colour_map = ColourMap(memory, patch)
    memory.commit()
    sample_patch(patch, arrays, region)
    colour_map.quantise_patch(patch)
    colour_map.count_colours(create_rect(inner), create_rect(gap), create_rect(outer))
    return (
        copy_array(colour_map.bins, np.uint16, (size // 2, size // 2)),
        copy_array(colour_map.object_counts, np.uint16, (COLOUR_BINS,)),
        copy_array(colour_map.surround_counts, np.uint16, (COLOUR_BINS,)),
    )
