"""Exposes fusion's kernels and buffers, for comparison with NumPy references."""

from libc.string cimport memcpy

import numpy as np

from edgetrack_core.base.frame cimport Frame, close_frame, open_frame
from edgetrack_core.base.geometry cimport CentreBox
from edgetrack_core.base.memory cimport Memory
from edgetrack_core.fusion.appearance_model cimport AppearanceModel
from edgetrack_core.fusion.features cimport PATCH_SIZE, FeatureExtractor
from edgetrack_core.fusion.presence_classifier cimport Observation
from edgetrack_core.fusion.proposal_generator cimport THUMBNAIL_SIZE, ProposalGenerator
from edgetrack_core.fusion.tracker cimport Fusion
from edgetrack_core.imaging.colours cimport COLOUR_BINS
from edgetrack_core.imaging.fft cimport (
    CHANNELS, GRID_FLOATS, GRID_SIZE, compute_fft, compute_inverse_fft,
)

from .imaging cimport copy_array


cdef object copy_floats(const float* data, tuple shape):
    return copy_array(data, np.float32, shape)


cdef object copy_grid(const float* data):
    return copy_floats(data, (GRID_SIZE, GRID_SIZE + 1, CHANNELS))[:, :GRID_SIZE]


def run_fft(cells, bint inverse):
    cdef Memory memory = Memory()
    cdef float* grid = NULL
    cdef bytes padded = np.pad(cells, ((0, 0), (0, 1), (0, 0))).astype(np.float32).tobytes()
    memory.scratch.reserve(&grid, GRID_FLOATS * sizeof(float))
    memory.commit()
    memcpy(grid, <const char*>padded, len(padded))
    if inverse:
        compute_inverse_fft(grid, 0, GRID_SIZE)
    else:
        compute_fft(grid, 0, GRID_SIZE)
    return copy_grid(grid)


cdef dict copy_features(FeatureExtractor features):
    half = (PATCH_SIZE // 2, PATCH_SIZE // 2)
    return {
        "planes": (
            copy_array(features.patch.luma, np.uint8, (PATCH_SIZE, PATCH_SIZE)),
            copy_array(features.patch.chroma_u, np.uint8, half),
            copy_array(features.patch.chroma_v, np.uint8, half),
        ),
        "bins": copy_array(features.colours.bins, np.uint16, half),
        "likelihood": copy_array(features.colours.likelihood, np.uint8, half),
        "histograms": copy_array(
            features.gradients.histograms, np.uint16, (GRID_SIZE, GRID_SIZE, CHANNELS)
        ),
        "cells": copy_floats(features.cells, (GRID_SIZE, GRID_SIZE, CHANNELS)),
    }


def get_buffers(Fusion core, tuple arrays):
    """Returns an initialised tracker's buffers after one local search and one tile scan."""
    cdef AppearanceModel appearance = core.appearance
    cdef ProposalGenerator generator = core.workspace.proposal_generator
    cdef CentreBox box = core.target
    cdef Observation observation
    cdef Frame frame
    try:
        open_frame(&frame, arrays)
        appearance.evaluate_search_region(&frame, box, &observation)
        result = copy_features(core.workspace.features) | {
            "peak": observation.box,
            "shape": appearance.patch_box,
            "model": copy_grid(appearance.filter.model),
            "weights": copy_grid(appearance.filter.weights),
            "sample": copy_grid(core.workspace.spectrum.sample),
            "response": copy_floats(core.workspace.spectrum.response, (GRID_SIZE, GRID_SIZE)),
            "object_histogram": copy_floats(
                appearance.colour_model.object_histogram, (COLOUR_BINS,)
            ),
            "surround_histogram": copy_floats(
                appearance.colour_model.surround_histogram, (COLOUR_BINS,)
            ),
            "table": copy_array(appearance.colour_model.table, np.uint8, (COLOUR_BINS,)),
            "contrast": core.workspace.features.compute_colour_contrast(CentreBox(64, 64, 40, 20)),
            "texture": core.workspace.features.compute_log_texture(CentreBox(64, 64, 40, 24)),
            "thumbnail": copy_floats(appearance.thumbnail, (THUMBNAIL_SIZE, THUMBNAIL_SIZE)),
        }
        core.redetector.scan_tile(&frame, box, 0)
    finally:
        close_frame(&frame)
    return result | {
        "tile": copy_features(core.workspace.features),
        "scores": copy_floats(generator.scores, (PATCH_SIZE // 2, PATCH_SIZE // 2)),
        "valid": generator.valid,
    }
