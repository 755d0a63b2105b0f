# Colour quantisation and histogram back-projection for the pixel-wise learner (Chen et al., Eq. 12,
# after Possegger et al.), at chroma resolution: half the patch's. Each learner converts the counts
# into its own lookup table of target likelihood, from 0 to 255.

cimport cython
from libc.stdint cimport uint8_t, uint16_t

from ..base.geometry cimport Rect
from ..base.memory cimport Memory
from .integral cimport IntegralImage
from .patch cimport Patch

cdef enum:
    COLOUR_BINS = 4096  # 16 of luma by 16 of each chroma


@cython.final
cdef class ColourMap:
    cdef int width, height
    cdef uint16_t* bins  # each pixel's colour bin
    cdef uint16_t* object_counts
    cdef uint16_t* surround_counts
    cdef uint8_t* likelihood  # per pixel, from 0 to 255
    cdef IntegralImage integral  # of `likelihood`; built by the caller when needed

    cdef void quantise_patch(self, Patch patch) noexcept nogil
    # Histograms of the pixels in `inner`, and of those in `outer` but not in `gap`.
    cdef void count_colours(self, Rect inner, Rect gap, Rect outer) noexcept nogil
    cdef void back_project(self, const uint8_t* table) noexcept nogil
