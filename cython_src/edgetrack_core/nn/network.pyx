"""Validates a list of layers, and loads their weights."""

cimport cython

from .layer cimport load_layers, reserve_layer
from .tensor cimport BLOCK, MAX_STEPS, STEP

cdef enum:
    MAX_CHANNELS = 512

# For each `Stage`: its name, its least and greatest layer count, and its (kernel size, stride)s.
_STAGES = (
    ("backbone", 1, 8, ((3, 2), (3, 1), (1, 1))),
    ("embedding", 1, 1, ((1, 1),)),
    ("neck", 2, 8, ((3, 1), (1, 1))),
    ("score", 1, 1, ((1, 1),)),
    ("skip", 0, 1, ((2, 2), (4, 4))),
    ("head", 1, 8, ((3, 1), (1, 1))),
    ("output", 1, 1, ((1, 1),)),
)


cdef list group_layers(layers):
    """Returns each stage's indices in `layers`."""
    stages = []
    for name, min_count, max_count, kernels in _STAGES:
        indices = [index for index, layer in enumerate(layers) if layer[0] == name]
        if not min_count <= len(indices) <= max_count:
            raise ValueError(f"the stage {name} has {len(indices)} layers")
        for _, channels, kernel_size, stride in [layers[index] for index in indices]:
            if (kernel_size, stride) not in kernels:
                raise ValueError(f"the stage {name} has no kernel {kernel_size}, stride {stride}")
            if channels not in range(BLOCK, MAX_CHANNELS + 1, BLOCK):
                raise ValueError(f"a layer of the stage {name} cannot have {channels} channels")
        stages.append(indices)
    if sum(map(len, stages)) != len(layers):
        raise ValueError("a layer has an unknown stage")
    return stages


@cython.final
cdef class Network:
    def __init__(self, layers, bytes payload):
        """`layers` are (stage, output channels, kernel size, stride), in the order of `payload`.

        Raises ValueError for a network that `SiameseNetwork` cannot run.
        """
        cdef Layer ordered[MAX_LAYERS]
        cdef Layer* layer = self.layers
        cdef int stage, inputs
        stages = group_layers(layers)
        widths = [[layers[index][1] for index in indices] for indices in stages]
        self.stride, self.window_size = INPUT_STRIDE, 1
        for index in stages[BACKBONE]:
            self.stride *= layers[index][3]
        for index in stages[HEAD]:
            self.window_size += layers[index][2] - 1
        self.map_size = INPUT_SIZE * INPUT_STRIDE // self.stride
        if not 3 <= self.window_size < self.map_size <= 16:
            raise ValueError(f"a window of {self.window_size} in a map of {self.map_size} cells")
        if any(INPUT_STRIDE * layers[index][3] != self.stride for index in stages[SKIP]):
            raise ValueError("the skip layer's stride differs from the backbone's")
        if widths[EMBEDDING] + widths[SCORE] + widths[OUTPUT] != [EMBEDDING_CHANNELS, BLOCK, BLOCK]:
            raise ValueError("the embedding, score or output layer has the wrong channel count")
        # Negative indices are turned off.
        feature_channels, neck_channels, head_channels = (
            widths[stage][len(widths[stage]) - 1] for stage in (BACKBONE, NECK, HEAD)
        )
        self.head_channels = sum(widths[SKIP]) + widths[NECK][0] + neck_channels + feature_channels
        stage_inputs = (
            INPUT_CHANNELS, feature_channels, feature_channels + 2 * PART_COUNT, neck_channels,
            INPUT_CHANNELS, self.head_channels, head_channels,
        )
        self.memory, positions = Memory(), {}
        for stage in range(STAGE_COUNT):
            inputs = stage_inputs[stage]
            for index in stages[stage]:
                _, channels, kernel_size, stride = layers[index]
                reserve_layer(
                    self.memory.constants, layer, kernel_size, stride, inputs, channels,
                    stage not in (EMBEDDING, SCORE, OUTPUT),
                )
                if layer.kernel_size * layer.taps * layer.inputs > MAX_STEPS * STEP:
                    raise ValueError(f"a layer of kernel {kernel_size} has {inputs} input channels")
                positions[index], inputs = layer - self.layers, channels
                layer += 1
            self.stage_starts[stage + 1] = layer - self.layers
        self.memory.commit()
        for index, position in positions.items():
            ordered[<int>index] = self.layers[<int>position]
        load_layers(ordered, len(layers), payload)
