"""The Siamese network in floating point. `edgetrack_core.nn` runs the same one in int8."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

INPUT_SIZE = 32  # cells a side
INPUT_CHANNELS = 24
INPUT_STRIDE = 4  # patch pixels a cell
ORIGIN = 2  # the centre of the first cell of any feature map, in patch pixels
EMBEDDING_CHANNELS = 32
EMBEDDING_LIMIT = 63 / 128  # the largest component of a unit vector that int8 holds
TEMPLATE_SIZE = 4  # parts a side
COSINE_CHANNELS = 2 * TEMPLATE_SIZE**2  # with the initial and the dynamic template
# The head's outputs: box offsets, presence and IoU logits, and the log of each offset's error.
BOX, PRESENCE, IOU, LOG_ERRORS, OUTPUT_COUNT = slice(0, 4), 4, 5, slice(6, 10), 10


class LayerSpec(NamedTuple):
    channels: int
    kernel_size: int
    stride: int = 1


class Architecture(NamedTuple):
    """The hidden layers of each stage. See `edgetrack_core/nn/siamese_network.pxd`."""

    backbone: Sequence[LayerSpec]
    skip: Sequence[LayerSpec]  # none or one
    neck: Sequence[LayerSpec]
    head: Sequence[LayerSpec]


LOCATOR = Architecture(
    backbone=(LayerSpec(32, 3, 2), LayerSpec(32, 3)),
    skip=(LayerSpec(32, 2, 2),),
    neck=(LayerSpec(32, 1), LayerSpec(32, 3), LayerSpec(32, 3)),
    head=(
        LayerSpec(64, 1),
        LayerSpec(64, 3),
        LayerSpec(96, 3),
        LayerSpec(160, 3),
        LayerSpec(160, 1),
    ),
)
REFINER = Architecture(
    backbone=(LayerSpec(32, 3, 2), LayerSpec(64, 3, 2), LayerSpec(64, 3)),
    skip=(),
    neck=(LayerSpec(64, 1), LayerSpec(64, 3)),
    head=(
        LayerSpec(64, 1),
        LayerSpec(96, 3),
        LayerSpec(96, 3),
        LayerSpec(192, 3),
        LayerSpec(192, 1),
    ),
)


class Convolution(nn.Module):
    """A convolution, with ReLU if it is hidden."""

    def __init__(
        self,
        input_channels: int,
        spec: LayerSpec,
        *,
        is_hidden: bool = True,
        is_padded: bool = False,
        has_batch_norm: bool = False,
    ) -> None:
        super().__init__()
        self.spec, self.is_hidden = spec, is_hidden
        self.padding = (spec.kernel_size - 1) // 2 if is_padded else 0
        # Muon needs a matrix: a row for each output, channels last.
        fan_in = spec.kernel_size**2 * input_channels
        gain = (1 if is_hidden else 0.3) / fan_in**0.5
        self.weight = nn.Parameter(gain * torch.randn(spec.channels, fan_in))
        self.norm = nn.BatchNorm2d(spec.channels, momentum=0.02) if has_batch_norm else None
        self.bias = None if has_batch_norm else nn.Parameter(torch.zeros(spec.channels))

    def forward(self, x: Tensor) -> Tensor:
        channels, kernel_size, stride = self.spec
        kernel = self.weight.view(channels, kernel_size, kernel_size, -1).permute(0, 3, 1, 2)
        x = functional.conv2d(x, kernel, self.bias, stride, self.padding)
        x = x if self.norm is None else self.norm(x)
        return functional.relu(x, inplace=True) if self.is_hidden else x


def _create_stage(
    input_channels: int, specs: Sequence[LayerSpec], **options: bool
) -> nn.Sequential:
    channels = [input_channels, *(spec.channels for spec in specs)]
    return nn.Sequential(
        *map(lambda count, spec: Convolution(count, spec, **options), channels, specs)
    )


class SiameseNetwork(nn.Module):
    def __init__(self, architecture: Architecture, has_batch_norm: bool = True) -> None:
        super().__init__()
        backbone, skip, neck, head = architecture
        options = {"is_padded": True, "has_batch_norm": has_batch_norm}
        self.backbone = _create_stage(INPUT_CHANNELS, backbone, **options)
        self.skip = _create_stage(INPUT_CHANNELS, skip, **options)
        feature_channels = backbone[-1].channels
        self.embedding = Convolution(
            feature_channels, LayerSpec(EMBEDDING_CHANNELS, 1), is_hidden=False
        )
        self.neck = _create_stage(feature_channels + COSINE_CHANNELS, neck, **options)
        self.score = Convolution(neck[-1].channels, LayerSpec(1, 1), is_hidden=False)
        # Positive and negative windows are separate batches, whose statistics would leak labels.
        head_channels = sum(spec.channels for spec in (*skip, neck[0], neck[-1], backbone[-1]))
        self.head = _create_stage(head_channels, head)
        self.output = Convolution(head[-1].channels, LayerSpec(OUTPUT_COUNT, 1), is_hidden=False)
        self.stride = INPUT_STRIDE * math.prod(spec.stride for spec in backbone)  # patch pixels
        self.map_size = INPUT_SIZE * INPUT_STRIDE // self.stride
        self.window_size = 1 + sum(spec.kernel_size - 1 for spec in head)

    def extract_features(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The backbone's feature map, and a unit embedding for each of its cells."""
        features = self.backbone(inputs)
        embedding = normalise_vectors(self.embedding(features), 1)
        return features, embedding.clamp(-EMBEDDING_LIMIT, EMBEDDING_LIMIT)

    def pool_template(self, embedding: Tensor, boxes: Tensor) -> Tensor:
        """The embedding, interpolated at a grid of points in each box: (batch, parts, channels)."""
        steps = (torch.arange(TEMPLATE_SIZE, device=boxes.device) + 0.5) / TEMPLATE_SIZE - 0.5
        points = (boxes[:, :2, None] + boxes[:, 2:, None] * steps - ORIGIN) / self.stride
        distances = points.clamp(0, self.map_size - 1)[..., None] - torch.arange(
            self.map_size, device=boxes.device
        )
        weights_x, weights_y = (1 - distances.abs()).relu().unbind(1)
        weights = weights_y[:, :, None, :, None] * weights_x[:, None, :, None, :]
        return weights.flatten(3).flatten(1, 2) @ embedding.permute(0, 2, 3, 1).flatten(1, 2)

    def correlate(
        self, inputs: Tensor, features: Tensor, embedding: Tensor, parts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each cell's score against the templates' unit `parts`, and the head's input map."""
        cosines = functional.relu(embedding.permute(0, 2, 3, 1).flatten(1, 2) @ parts.mT)
        cosines = torch.unflatten(cosines, 1, (self.map_size, self.map_size)).permute(0, 3, 1, 2)
        first, *others = self.neck
        context = fused = first(torch.cat([features, 2 * cosines], 1))
        for layer in others:
            context = layer(context)
        head_input = torch.cat([*(skip(inputs) for skip in self.skip), fused, context, features], 1)
        return self.score(context).flatten(1).float(), head_input

    def run_head(self, windows: Tensor) -> Tensor:
        """The outputs at each valid position of `windows`: (batch, positions, OUTPUT_COUNT)."""
        outputs: Tensor = self.output(self.head(windows))
        return outputs.permute(0, 2, 3, 1).flatten(1, 2).float()

    def run_head_at_centre(self, head_input: Tensor) -> tuple[Tensor, float]:
        """The outputs for the central cell, and that cell's coordinate in patch pixels."""
        centre, radius = self.map_size // 2, self.window_size // 2
        window = slice(centre - radius, centre + radius + 1)
        return self.run_head(head_input[..., window, window])[:, 0], centre * self.stride + ORIGIN


def dequantise_inputs(levels: Tensor) -> Tensor:
    """From the encoder's uint8 (batch, rows, columns, channels) to floats, channels first."""
    dtype = torch.bfloat16 if torch.is_autocast_enabled(levels.device.type) else torch.float32
    return levels.to(dtype).sub_(64).div_(32).permute(0, 3, 1, 2)


def normalise_vectors(vectors: Tensor, axis: int) -> Tensor:
    norms = (vectors.float().square().sum(axis, keepdim=True) + 1e-6).rsqrt()
    return vectors * norms.to(vectors.dtype)


def gather_windows(maps: Tensor, *requests: tuple[Tensor, int]) -> list[Tensor]:
    """For each request of cells (batch, 2: column, row) and a size: zero-padded square windows."""
    map_size, indices, masks = maps.shape[-1], [], []
    for cells, size in requests:
        lines = cells[:, :, None] + torch.arange(size, device=cells.device) - size // 2
        columns, rows = lines.clamp(0, map_size - 1).unbind(1)
        is_inside = (lines >= 0) & (lines < map_size)
        first = torch.arange(len(cells), device=cells.device)[:, None, None] * map_size**2
        indices.append((first + rows[:, :, None] * map_size + columns[:, None]).flatten())
        masks.append((is_inside[:, 1, :, None] & is_inside[:, 0, None]).flatten())
    pixels = maps.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, torch.cat(indices))
    pixels = pixels * torch.cat(masks)[:, None].to(pixels.dtype)
    return [
        part.view(len(cells), size, size, -1).permute(0, 3, 1, 2)
        for part, (cells, size) in zip(
            torch.split(pixels, list(map(len, indices))), requests, strict=True
        )
    ]
