# The weights of a Siamese network, built from the layers that its weights file lists. Any number
# of `SiameseNetwork`s share one. The stages, in the order of execution:
#
#   BACKBONE   padded convolutions, from the input to the feature map
#   EMBEDDING  one 1 by 1 convolution, to a vector for each cell
#   NECK       padded convolutions over the features and their cosines with the templates
#   SCORE      one 1 by 1 convolution, to each cell's logit
#   SKIP       at most one convolution, from the input straight to the feature map's resolution
#   HEAD       unpadded convolutions, from a window of the map to one vector
#   OUTPUT     one 1 by 1 convolution, to the box and its logits

cimport cython

from ..base.memory cimport Memory
from .tensor cimport Layer

cdef enum:
    INPUT_SIZE = 32  # cells a side
    INPUT_CHANNELS = 24
    INPUT_STRIDE = 4  # patch pixels a cell
    EMBEDDING_CHANNELS = 32
    PART_COUNT = 16  # of a template: 4 by 4
    MAX_LAYERS = 32

cdef enum Stage:
    BACKBONE, EMBEDDING, NECK, SCORE, SKIP, HEAD, OUTPUT, STAGE_COUNT


@cython.final
cdef class Network:
    cdef readonly Memory memory
    cdef Layer layers[MAX_LAYERS]  # by stage
    cdef int stage_starts[<int>STAGE_COUNT + 1]  # indices in `layers`
    cdef readonly int stride  # patch pixels a cell of the feature map
    cdef readonly int map_size, window_size  # cells a side
    # The head's input concatenates the skip layer, the neck's first and last, and the features.
    cdef int head_channels


cdef inline int count_layers(Network network, Stage stage) noexcept nogil:
    return network.stage_starts[<int>stage + 1] - network.stage_starts[<int>stage]
