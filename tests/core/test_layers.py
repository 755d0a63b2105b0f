"""The int8 convolution against NumPy, for each instruction set that this CPU supports."""

import numpy as np
import pytest
from core_probes import nn as probes
from numpy.lib.stride_tricks import sliding_window_view

# Input size, input channels, kernel size, stride, output channels.
SHAPES = [(33, 24, 3, 2, 32), (7, 64, 3, 1, 64), (3, 96, 3, 1, 128), (5, 16, 1, 1, 16)]


def pack_layer(weights, kernel_size, scales, biases):
    rows = weights.reshape(len(weights), kernel_size, -1)
    rows = np.pad(rows, ((0, 0), (0, 0), (0, -rows.shape[2] % 16)))
    blocks = rows.reshape(len(weights) // 16, 16, -1, 4).swapaxes(1, 2)
    return blocks.astype(np.int8).tobytes() + np.float32([scales, biases]).tobytes()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("tier", probes.list_tiers())
def test_convolution_gives_exact_sums_and_rounded_activations(tier, shape):
    (size, inputs, kernel_size, stride, outputs), random = shape, np.random.default_rng(0)
    activations = random.integers(0, 128, (size, size, inputs), np.uint8)
    weights = random.integers(-63, 64, (outputs, kernel_size * kernel_size * inputs))
    activations[:kernel_size, :kernel_size], weights[0], weights[1] = (
        127,
        63,
        -63,
    )  # the extremes of 16-bit partial sums
    windows = sliding_window_view(activations, (kernel_size, kernel_size, inputs))[
        ::stride, ::stride, 0
    ]
    sums = windows.reshape(*windows.shape[:2], -1).astype(int) @ weights.T

    def run_layer(scales, biases, has_relu):
        data = pack_layer(weights, kernel_size, scales, biases)
        return probes.run_convolution(
            tier, activations, data, kernel_size, stride, outputs, has_relu
        )

    np.testing.assert_array_equal(run_layer(np.ones(outputs), np.zeros(outputs), False), sums)
    scales, biases = 2.0 ** random.integers(-12, -9, outputs), random.integers(-9, 9, outputs) + 0.5
    expected = np.floor(sums * scales + biases).clip(0, 127)
    np.testing.assert_array_equal(run_layer(scales, biases, True), expected)
