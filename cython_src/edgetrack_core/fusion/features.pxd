# The feature map of a 128 by 128 patch: 32 by 32 cells of 16 channels. Twelve are HOG orientations
# with local contrast normalisation. The four dense channels are luma, two chromas and the colour
# likelihood. The correlation filter and the Siamese network share this feature map.

cimport cython
from libc.stdint cimport uint8_t

from ..base.frame cimport Frame
from ..base.geometry cimport CentreBox
from ..imaging.colours cimport ColourMap
from ..imaging.fft cimport CHANNELS, GRID_SIZE
from ..imaging.gradients cimport CELL_SIZE, ORIENTATIONS, GradientHistograms
from ..imaging.patch cimport Patch
from ..imaging.reticle cimport Reticle

cdef enum:
    PATCH_SIZE = GRID_SIZE * CELL_SIZE
    DENSE_CHANNELS = CHANNELS - ORIENTATIONS
    INPUT_CHANNELS = CHANNELS + 8  # the network's: the features, then 2 by 2 of luma and likelihood


cdef struct ChannelStatistics:
    float mean, variance, scale


@cython.final
cdef class FeatureExtractor:
    cdef Patch patch
    cdef Reticle reticle  # inpainted in each patch
    cdef ColourMap colours
    cdef GradientHistograms gradients
    cdef float* gains
    cdef float* dense_maps  # one for each dense channel
    cdef ChannelStatistics statistics[DENSE_CHANNELS]
    cdef float* cells

    # The steps, in calling order.
    cdef void sample_patch(self, const Frame* frame, CentreBox region) noexcept nogil
    cdef void extract_features(self, const uint8_t* table) noexcept nogil
    # Quantises the network's input to [0, 127]. `aspect_ratio` is the expected box's, in the patch.
    cdef void encode_network_input(
        self, uint8_t* out, int row_bytes, float aspect_ratio
    ) noexcept nogil
    # For a box in the patch, after `extract_features`: its mean colour likelihood minus that of its
    # surroundings, and the logarithm of its RMS gradient magnitude.
    cdef float compute_colour_contrast(self, CentreBox box) noexcept nogil
    cdef float compute_log_texture(self, CentreBox box) noexcept nogil
