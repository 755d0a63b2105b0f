"""Exposes the network's activations, and single layers for each instruction set."""

from libc.string cimport memcpy

import numpy as np

from edgetrack_core.base.geometry cimport CentreBox
from edgetrack_core.base.memory cimport Memory
from edgetrack_core.nn cimport conv_avx2, conv_dotprod, conv_generic
from edgetrack_core.nn.layer cimport load_layers, reserve_layer
from edgetrack_core.nn.network cimport (
    EMBEDDING_CHANNELS, INPUT_CHANNELS, INPUT_SIZE, PART_COUNT, Network,
)
from edgetrack_core.nn.siamese_network cimport BoxPrediction, SiameseNetwork
from edgetrack_core.nn.templates cimport TEMPLATE_SIZE
from edgetrack_core.nn.tensor cimport STEP, Layer, TensorView, create_square_view

from .imaging cimport copy_array


def list_tiers():
    supported = (
        {"generic": True, "avx2": conv_avx2.is_supported(), "dotprod": conv_dotprod.is_supported()}
    )
    return [name for name in supported if supported[name]]


def run_convolution(
    tier, activations, bytes payload, int size, int stride, int outputs, bint has_relu
):
    cdef Memory memory = Memory()
    cdef Layer layer
    cdef bytes input_bytes = activations.tobytes() + bytes(STEP)
    cdef int count = (len(activations) - size) // stride + 1
    cdef int pixel_bytes = outputs * (1 if has_relu else sizeof(float))
    cdef TensorView source = create_square_view(
        <char*>input_bytes, len(activations), activations.shape[2]
    )
    cdef TensorView out = create_square_view(NULL, count, pixel_bytes)
    reserve_layer(memory.constants, &layer, size, stride, activations.shape[2], outputs, has_relu)
    memory.scratch.reserve(&out.data, count * count * pixel_bytes)
    memory.commit()
    load_layers(&layer, 1, payload)
    if tier == "dotprod":
        conv_dotprod.convolve_tiles(&layer, source, out, count)
    elif tier == "avx2":
        conv_avx2.convolve_tiles(&layer, source, out, count)
    else:
        conv_generic.convolve_tiles(&layer, source, out, count)
    return copy_array(out.data, np.uint8 if has_relu else np.float32, (count, count, outputs))


cdef void set_input(SiameseNetwork siamese, bytes levels) noexcept:
    cdef int y, row_bytes = INPUT_SIZE * INPUT_CHANNELS
    for y in range(INPUT_SIZE):
        memcpy(
            siamese.input.data + y * siamese.input.row_bytes, <const char*>levels + y * row_bytes,
            row_bytes,
        )


def run_network(
    Network network, template_levels, box, levels, int column, int row, bint is_full_search=True
):
    """Returns the results for `levels`, with both templates from `box` in `template_levels`."""
    cdef Memory memory = Memory()
    cdef SiameseNetwork siamese = SiameseNetwork(memory, network)
    cdef CentreBox anchor = CentreBox(box[0], box[1], box[2], box[3])
    cdef float template[TEMPLATE_SIZE]
    cdef int size = network.map_size
    memory.commit()
    siamese.connect_layers()
    set_input(siamese, template_levels.tobytes())
    siamese.extract_features(0, 0, True)
    siamese.pool_template(anchor, template)
    set_input(siamese, levels.tobytes())
    siamese.extract_features(column, row, is_full_search)
    siamese.correlate(template, template)
    siamese.compute_scores()
    cdef BoxPrediction prediction = siamese.regress_box(column, row, anchor)
    return {
        "embedding": copy_array(siamese.embedding.data, np.uint8, (size, size, EMBEDDING_CHANNELS)),
        "template": copy_array(template, np.float32, (PART_COUNT, EMBEDDING_CHANNELS)),
        "scores": copy_array(siamese.scores, np.float32, (size * size,)),
        "prediction": prediction,
    }
