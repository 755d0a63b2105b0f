"""The executor of a Siamese network."""

cimport cython
from libc.math cimport expf
from libc.string cimport memset

from ..base.geometry cimport clamp, clamp_index
from .layer cimport convolve, reserve_layer
from .network cimport (
    BACKBONE, EMBEDDING, EMBEDDING_CHANNELS, HEAD, INPUT_CHANNELS, INPUT_SIZE, NECK, OUTPUT,
    PART_COUNT, SCORE, SKIP, count_layers,
)
from .templates cimport ZERO_POINT, normalise_embedding, pool_embedding, set_template_weights
from .tensor cimport BLOCK, STEP, create_square_view, offset_view

cdef enum:
    LAST = -1  # the index of a stage's last layer


@cython.final
cdef class SiameseNetwork:
    def __init__(self, Memory memory, Network network not None):
        cdef Arena arena = memory.scratch
        cdef int i, size = INPUT_SIZE
        self.network = network
        reserve_layer(arena, &self.cosine_layer, 1, 1, EMBEDDING_CHANNELS, 2 * PART_COUNT, True)
        self.reserve_tensor(arena, &self.input_buffer, INPUT_SIZE + 2, INPUT_CHANNELS)
        self.reserve_tensor(
            arena, &self.head_input, network.map_size + network.window_size - 1,
            network.head_channels + 2 * PART_COUNT,
        )
        self.reserve_tensor(arena, &self.embedding, network.map_size, EMBEDDING_CHANNELS)
        self.reserve_tensor(
            arena, &self.floats, network.map_size, EMBEDDING_CHANNELS * sizeof(float)
        )
        arena.reserve(&self.scores, network.map_size * network.map_size * sizeof(float))
        # The layers that do not write into `head_input` or `floats` have buffers of their own.
        for i in range(count_layers(network, BACKBONE) - 1):
            size //= network.layers[i].stride
            self.reserve_tensor(arena, self.buffers + i, size + 2, network.layers[i].outputs)
        for i in range(network.stage_starts[<int>NECK] + 1, network.stage_starts[<int>SCORE] - 1):
            self.reserve_tensor(
                arena, self.buffers + i, network.map_size + 2, network.layers[i].outputs
            )
        size = network.window_size
        for i in range(network.stage_starts[<int>HEAD], network.stage_starts[<int>OUTPUT]):
            size -= network.layers[i].kernel_size - 1
            self.reserve_tensor(arena, self.buffers + i, size + 2, network.layers[i].outputs)

    cdef int reserve_tensor(self, Arena arena, TensorView* view, int size, int channels) except -1:
        view[0] = create_square_view(NULL, size, channels)
        return arena.reserve(&view.data, size * size * channels + STEP)

    cdef Node* get_node(self, Stage stage, int index) noexcept nogil:
        return self.nodes + self.network.stage_starts[<int>stage + (index < 0)] + index

    cdef void connect_layers(self) noexcept:
        cdef int i, radius = self.network.window_size // 2, size = self.network.map_size
        cdef TensorView channels = offset_view(self.head_input, radius, radius, 0)
        cdef Node* node
        # Borders pad the convolutions, and are never written.
        memset(self.input_buffer.data, ZERO_POINT, (INPUT_SIZE + 2) * self.input_buffer.row_bytes)
        self.input = offset_view(self.input_buffer, 1, 1, 0)
        for i in range(self.network.stage_starts[<int>OUTPUT] + 1):
            self.nodes[i].layer, self.nodes[i].output = self.network.layers + i, self.floats
            if self.buffers[i].data != NULL:
                self.nodes[i].output = offset_view(self.buffers[i], 1, 1, 0)
        for stage, index in ((SKIP, 0), (NECK, 0), (NECK, LAST), (BACKBONE, LAST)):
            if count_layers(self.network, stage):
                node = self.get_node(stage, index)
                node.output, channels = channels, offset_view(channels, 0, 0, node.layer.outputs)
        cdef TensorView features = self.get_node(BACKBONE, LAST).output
        self.connect_stage(SKIP, self.input, INPUT_SIZE, radius)
        self.connect_stage(SCORE, self.get_node(NECK, LAST).output, size, radius)
        self.connect_stage(NECK, features, size, radius)
        node = self.get_node(NECK, 0)
        radius = node.radius + node.layer.kernel_size // 2
        self.cosine_node = Node(&self.cosine_layer, self.embedding, channels, size, radius)
        self.connect_stage(EMBEDDING, features, size, radius)
        self.connect_stage(BACKBONE, self.input, INPUT_SIZE, radius)

    cdef void connect_stage(self, Stage stage, TensorView source, int size, int radius) noexcept:
        """`size` is that of `source`, and `radius` that of the stage's last layer."""
        cdef Node* node
        cdef int i, padding
        for i in range(count_layers(self.network, stage)):
            node = self.get_node(stage, i)
            padding, size = node.layer.kernel_size == 3, size // node.layer.stride
            node.source, node.size = offset_view(source, -padding, -padding, 0), size
            source = node.output
        for i in reversed(range(count_layers(self.network, stage))):
            node = self.get_node(stage, i)
            node.radius = radius
            radius = radius + node.layer.kernel_size // 2 if node.layer.stride == 1 else INPUT_SIZE

    cdef Rect get_cells(self, const Node* node) noexcept nogil:
        """The square of outputs in the region of interest, shifted to lie inside the map."""
        cdef int radius = node.radius + self.extra_radius
        cdef int size = min(2 * radius + 1, node.size)
        cdef int left = clamp_index(self.column - radius, 0, node.size - size)
        cdef int top = clamp_index(self.row - radius, 0, node.size - size)
        return Rect(left, top, left + size, top + size)

    cdef void run_node(self, const Node* node) noexcept nogil:
        cdef Rect cells = self.get_cells(node)
        cdef int stride = node.layer.stride
        convolve(
            node.layer, offset_view(node.source, stride * cells.left, stride * cells.top, 0),
            offset_view(node.output, cells.left, cells.top, 0), cells.right - cells.left,
        )

    cdef void run_stage(self, Stage stage) noexcept nogil:
        cdef int i
        for i in range(count_layers(self.network, stage)):
            self.run_node(self.get_node(stage, i))

    cdef void extract_features(self, int column, int row, bint is_full_search) noexcept nogil:
        self.column, self.row, self.extra_radius = column, row, is_full_search * INPUT_SIZE
        self.run_stage(BACKBONE)
        self.run_stage(EMBEDDING)
        normalise_embedding(
            self.embedding.data, <const float*>self.floats.data, self.network.map_size,
            self.get_cells(&self.cosine_node),
        )

    cdef void extract_central_features(self) noexcept nogil:
        self.extract_features(self.network.map_size // 2, self.network.map_size // 2, False)

    cdef void pool_template(self, CentreBox box, float* template) noexcept nogil:
        cdef float scale = <float>1 / self.network.stride
        box = CentreBox(
            (box.x - ORIGIN) * scale, (box.y - ORIGIN) * scale, box.w * scale, box.h * scale
        )
        pool_embedding(
            template, self.embedding.data, self.network.map_size,
            self.get_cells(&self.cosine_node), box,
        )

    cdef void correlate(self, const float* initial, const float* dynamic) noexcept nogil:
        set_template_weights(&self.cosine_layer, 0, initial)
        set_template_weights(&self.cosine_layer, 1, dynamic)
        self.run_node(&self.cosine_node)
        self.run_stage(NECK)

    cdef void compute_scores(self) noexcept nogil:
        cdef int i
        self.run_stage(SCORE)
        for i in range(self.network.map_size * self.network.map_size):
            self.scores[i] = (<const float*>self.floats.data)[i * EMBEDDING_CHANNELS]

    cdef BoxPrediction regress_box(self, int column, int row, CentreBox anchor) noexcept nogil:
        cdef float outputs[BLOCK]
        cdef TensorView source = offset_view(self.head_input, column, row, 0)
        cdef int i, size = self.network.window_size, stride = self.network.stride
        cdef const Node* node
        # Only the head reads the skip layer, so that covers the window even in a full search.
        cdef int extra_radius = self.extra_radius
        self.column, self.row, self.extra_radius = column, row, 0
        self.run_stage(SKIP)
        self.extra_radius = extra_radius
        for i in range(count_layers(self.network, HEAD)):
            node = self.get_node(HEAD, i)
            size -= node.layer.kernel_size - 1
            convolve(node.layer, source, node.output, size)
            source = node.output
        convolve(self.get_node(OUTPUT, 0).layer, source, create_square_view(outputs, 1, 0), 1)
        return BoxPrediction(
            CentreBox(
                column * stride + ORIGIN + clamp(outputs[0] / 4, -1, 1) * anchor.w,
                row * stride + ORIGIN + clamp(outputs[1] / 4, -1, 1) * anchor.h,
                expf(clamp(outputs[2] / 4, -1, 1)) * anchor.w,
                expf(clamp(outputs[3] / 4, -1, 1)) * anchor.h,
            ),
            outputs[4], outputs[5],
        )

    cdef BoxPrediction predict_central_box(
        self, const float* initial, const float* dynamic, CentreBox anchor
    ) noexcept nogil:
        self.correlate(initial, dynamic)
        return self.regress_box(self.network.map_size // 2, self.network.map_size // 2, anchor)
