# Embeddings and templates. An embedding is a unit vector of EMBEDDING_CHANNELS for each cell, in
# uint8. A template is PART_COUNT such vectors in floats, pooled on a 4 by 4 grid in a box.

from libc.stdint cimport uint8_t

from ..base.geometry cimport CentreBox, Rect
from .network cimport EMBEDDING_CHANNELS, PART_COUNT
from .tensor cimport Layer

cdef enum:
    TEMPLATE_SIZE = PART_COUNT * EMBEDDING_CHANNELS  # floats
    ZERO_POINT = 64  # of the network's input and of an embedding


# Quantises the unit vectors of `cells`, in maps of `map_size` cells a side.
cdef void normalise_embedding(
    uint8_t* embedding, const float* values, int map_size, Rect cells
) noexcept nogil
# Bilinear pooling in `box`, which is in cells. Points outside `cells` move to its edge.
cdef void pool_embedding(
    float* template, const uint8_t* embedding, int map_size, Rect cells, CentreBox box
) noexcept nogil
# Makes output block `block` of a 1 by 1 layer give the cosines with the parts of `template`.
cdef void set_template_weights(Layer* layer, int block, const float* template) noexcept nogil
cdef float compute_similarity(const float* template, const float* other) noexcept nogil  # cosine
# An EMA step: moves `template` the fraction `rate` of the way to `sample`.
cdef void blend_template(float* template, const float* sample, float rate) noexcept nogil
