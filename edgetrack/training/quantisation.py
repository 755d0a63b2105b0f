"""Converts between a float network and the int8 layers that the core runs."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgetrack.tracking.weights import Layer, QuantisedNetwork
from edgetrack.training.model import (
    COSINE_CHANNELS,
    INPUT_CHANNELS,
    Architecture,
    Convolution,
    LayerSpec,
    SiameseNetwork,
)

_BLOCK = 16  # output channels, and input channels, that the core's kernel takes at a time
_MAX_WEIGHT = 63
_MAX_LEVEL = 127
_INPUT_ZERO_POINT = 64
_INPUT_STEP = 1 / 32  # the value of one level
_MAX_CALIBRATION_COLUMNS = 20_000
_RANGE_QUANTILE = 0.999997  # of a channel's activations, which maps to `_MAX_LEVEL`


class _Connection(NamedTuple):
    stage: str
    layer: Convolution
    input_steps: Tensor  # the value of one level, for each column of the layer's weights
    zero_point: int


def _list_connections(
    network: SiameseNetwork, steps: dict[Convolution, Tensor]
) -> Iterator[_Connection]:
    """Each layer, given the `steps` of every hidden layer's output channels."""
    backbone, skip, neck, head = (
        [layer for layer in stage if isinstance(layer, Convolution)]
        for stage in (network.backbone, network.skip, network.neck, network.head)
    )
    image, features = torch.full((INPUT_CHANNELS,), _INPUT_STEP), steps[backbone[-1]]
    cosines = torch.full((COSINE_CHANNELS,), 2 / _MAX_LEVEL)
    head_input = torch.cat([steps[layer] for layer in (*skip, neck[0], neck[-1], backbone[-1])])
    for stage, layers, source in (
        ("backbone", backbone, image),
        ("embedding", [network.embedding], features),
        ("neck", neck, torch.cat([features, cosines])),
        ("score", [network.score], steps[neck[-1]]),
        ("skip", skip, image),
        ("head", head, head_input),
        ("output", [network.output], steps[head[-1]]),
    ):
        for layer in layers:
            input_steps = source.repeat(layer.spec.kernel_size**2)
            yield _Connection(stage, layer, input_steps, _INPUT_ZERO_POINT * (source is image))
            source = steps.get(layer, source)


def _get_layers(network: SiameseNetwork) -> list[Convolution]:
    return [module for module in network.modules() if isinstance(module, Convolution)]


def _calibrate(
    network: SiameseNetwork, run_forward: Callable[[], object]
) -> tuple[dict[Convolution, Tensor], dict[Convolution, list[Tensor]]]:
    """Each hidden layer's output steps, and each layer's unfolded inputs, one a column."""
    outputs: dict[Convolution, list[Tensor]] = {layer: [] for layer in _get_layers(network)}
    columns: dict[Convolution, list[Tensor]] = {layer: [] for layer in outputs}

    def record(layer: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        _, kernel_size, stride = layer.spec
        batch = inputs[0][:: 1 + output[:, 0].numel() // _MAX_CALIBRATION_COLUMNS]
        unfolded = functional.unfold(batch, kernel_size, 1, layer.padding, stride)
        unfolded = unfolded.view(*batch.shape[:2], kernel_size**2, -1).permute(2, 1, 0, 3)
        columns[layer].append(unfolded.flatten(2).flatten(0, 1))
        outputs[layer].append(output.movedim(1, 0).flatten(1))

    hooks = [layer.register_forward_hook(record) for layer in outputs]
    run_forward()
    for hook in hooks:
        hook.remove()
    steps = {}
    for layer, values in outputs.items():
        if layer.is_hidden:
            ranges = torch.tensor(np.quantile(torch.cat(values, 1).numpy(), _RANGE_QUANTILE, 1))
            # A channel that was never active here may be on other input.
            steps[layer] = ranges.float().clamp(min=0.1 * float(ranges.mean()) + 1e-3) / _MAX_LEVEL
    return steps, columns


def _round_weights(weights: Tensor, inputs: Tensor) -> Tensor:
    """Each weight's rounding error is passed on to those with correlated inputs: Frantar et al.,
    "GPTQ: Accurate Post-Training Quantization for Generative Pre-trained Transformers"."""
    weights, covariance = weights.double(), inputs.cov().double()
    covariance += (0.01 * covariance.diag().mean() + 1e-6) * torch.eye(len(covariance))
    for i, row in enumerate(torch.linalg.cholesky(covariance.inverse(), upper=True)):
        error = weights[:, i] - weights[:, i].round().clamp(-_MAX_WEIGHT, _MAX_WEIGHT)
        weights[:, i:] -= error[:, None] * row[i:] / row[i]
    return weights.round().float()


def _pack_layer(connection: _Connection, inputs: Tensor, output_steps: Tensor | None) -> bytes:
    _, layer, input_steps, zero_point = connection
    weights = layer.weight * input_steps
    if (norm := layer.norm) is not None:
        assert norm.running_var is not None and norm.running_mean is not None
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        weights, biases = weights * gain[:, None], norm.bias - norm.running_mean * gain
    else:
        assert layer.bias is not None
        biases = layer.bias
    scales = weights.abs().amax(1).clamp(min=1e-12) / _MAX_WEIGHT
    levels = inputs / input_steps[:, None]
    integers = _round_weights(weights / scales[:, None], levels)
    # The bias makes up for the mean rounding error, or the box would drift frame by frame.
    mean_error = (weights - integers * scales[:, None]) @ levels.mean(1)
    biases = biases + mean_error - zero_point * scales * integers.sum(1)
    if output_steps is not None:  # The half makes the core's truncation round.
        scales, biases = scales / output_steps, biases / output_steps + 0.5
    padding = -len(integers) % _BLOCK
    rows = integers.view(len(integers), layer.spec.kernel_size, -1).numpy()
    rows = np.pad(rows, ((0, padding), (0, 0), (0, -rows.shape[2] % _BLOCK)))
    blocks = rows.reshape(len(rows) // _BLOCK, _BLOCK, -1, 4).swapaxes(1, 2)
    floats = np.pad(torch.stack([scales, biases]).numpy(), ((0, 0), (0, padding)))
    return blocks.astype(np.int8).tobytes() + floats.astype("<f4").tobytes()


@torch.no_grad()
def quantise_network(
    network: SiameseNetwork, run_forward: Callable[[], object]
) -> QuantisedNetwork:
    """`run_forward` passes typical samples through `network`, to calibrate its ranges."""
    steps, columns = _calibrate(network.eval(), run_forward)
    layers, payload = [], b""
    for connection in _list_connections(network, steps):
        stage, layer = connection[:2]
        channels, kernel_size, stride = layer.spec
        layers.append(Layer(stage, channels + -channels % _BLOCK, kernel_size, stride))
        payload += _pack_layer(connection, torch.cat(columns[layer], 1), steps.get(layer))
    return QuantisedNetwork(layers, payload)


@torch.no_grad()
def dequantise_network(quantised: QuantisedNetwork) -> SiameseNetwork:
    """The same function in floats, with no batch normalisation, to be fine-tuned."""
    specs = {
        stage: [LayerSpec(*layer[1:]) for layer in quantised.layers if layer.stage == stage]
        for stage in Architecture._fields
    }
    network = SiameseNetwork(Architecture(**specs), has_batch_norm=False)
    hidden_layers = (layer for layer in _get_layers(network) if layer.is_hidden)
    steps = {layer: torch.full((layer.spec.channels,), _INPUT_STEP) for layer in hidden_layers}
    connections, payload = list(_list_connections(network, steps)), memoryview(quantised.payload)
    for stage, padded_channels, kernel_size, _ in quantised.layers:
        index = [connection.stage for connection in connections].index(stage)
        _, layer, input_steps, zero_point = connections.pop(index)
        channels, row_length = len(layer.weight), layer.weight.shape[1] // kernel_size
        size = padded_channels * kernel_size * (row_length + -row_length % _BLOCK)
        blocks = np.frombuffer(payload, np.int8, size).reshape(
            padded_channels // _BLOCK, -1, _BLOCK, 4
        )
        rows = blocks.swapaxes(1, 2).reshape(padded_channels, kernel_size, -1)
        integers = torch.tensor(rows[:channels, :, :row_length]).flatten(1).float()
        floats = np.frombuffer(payload, "<f4", 2 * padded_channels, size)
        scales, biases = torch.tensor(floats).view(2, -1)[:, :channels]
        payload = payload[size + floats.nbytes :]
        biases = biases + zero_point * scales * integers.sum(1)
        if layer.is_hidden:
            scales, biases = scales * _INPUT_STEP, (biases - 0.5) * _INPUT_STEP
        assert layer.bias is not None
        layer.weight.copy_(integers * scales[:, None] / input_steps)
        layer.bias.copy_(biases)
    return network
