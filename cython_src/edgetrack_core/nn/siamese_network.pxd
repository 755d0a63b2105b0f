# Runs a `Network` in int8. edgetrack/training/model.py is the same network in floats.
#
#   extract_features  input -> backbone -> features -> a unit embedding for each cell
#   correlate         features, and each cell's cosine with each part of two templates -> neck
#   compute_scores    neck -> each cell's logit
#   regress_box       a window of the skip layer, the neck and the features -> head -> a box
#
# Each step uses the results of those before it. Boxes are in the pixels of the 128 by 128 patch.

cimport cython

from ..base.geometry cimport CentreBox, Rect
from ..base.memory cimport Arena, Memory
from .network cimport MAX_LAYERS, Network, Stage
from .tensor cimport Layer, TensorView

cdef enum:
    ORIGIN = 2  # the centre of a feature map's first cell, in patch pixels


cdef struct BoxPrediction:
    CentreBox box
    float presence_logit  # that the target is at the cell
    float iou_logit  # of the box's IoU with the target, if it is


# One layer and its tensors.
cdef struct Node:
    const Layer* layer
    TensorView source  # starts at the first output's receptive field, padding included
    TensorView output
    int size  # of the output, in cells a side
    int radius  # of the outputs that one prediction depends on, in cells


@cython.final
cdef class SiameseNetwork:
    cdef Network network
    cdef Node nodes[MAX_LAYERS]  # in the order of `network.layers`
    cdef TensorView buffers[MAX_LAYERS]  # each with a border of one cell
    cdef Layer cosine_layer  # its weights are the templates
    cdef Node cosine_node
    cdef TensorView input_buffer, input  # callers write to `input`
    cdef TensorView head_input  # also holds the cosines, and has a border of half a window
    cdef TensorView embedding, floats
    cdef float* scores  # each cell's logit, against the target being absent
    cdef int column, row, extra_radius  # the region of interest

    cdef void connect_layers(self) noexcept  # once the memory is committed
    # Covers the whole map if `is_full_search`. Otherwise it covers only what `regress_box` needs at
    # this cell, which gives the same prediction.
    cdef void extract_features(self, int column, int row, bint is_full_search) noexcept nogil
    cdef void extract_central_features(self) noexcept nogil
    cdef void pool_template(self, CentreBox box, float* template) noexcept nogil
    cdef void correlate(self, const float* initial, const float* dynamic) noexcept nogil
    cdef void compute_scores(self) noexcept nogil
    # The box's offsets are relative to the size of `anchor`.
    cdef BoxPrediction regress_box(self, int column, int row, CentreBox anchor) noexcept nogil
    # `correlate`, and `regress_box` at the central cell.
    cdef BoxPrediction predict_central_box(
        self, const float* initial, const float* dynamic, CentreBox anchor
    ) noexcept nogil

    cdef int reserve_tensor(self, Arena arena, TensorView* view, int size, int channels) except -1
    cdef Node* get_node(self, Stage stage, int index) noexcept nogil
    cdef void connect_stage(self, Stage stage, TensorView source, int size, int radius) noexcept
    cdef Rect get_cells(self, const Node* node) noexcept nogil
    cdef void run_node(self, const Node* node) noexcept nogil
    cdef void run_stage(self, Stage stage) noexcept nogil
