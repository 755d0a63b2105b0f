# Tensor and layer descriptors for int8 convolution. Activations are from 0 to 127, channels last,
# and weights from -63 to 63, so four products fit 16 bits and every CPU gives identical sums.

from libc.stdint cimport int8_t, uint8_t

cdef enum:
    BLOCK = 16  # output channels computed together
    STEP = 16  # input channels accumulated in one step
    MAX_STEPS = 144  # of a kernel: 3 by 3 by 256 channels


# A strided HWC view, which may select a channel range or the interior of a padded tensor.
cdef struct TensorView:
    uint8_t* data
    Py_ssize_t pixel_bytes, row_bytes


cdef struct Layer:
    int kernel_size, stride, outputs
    # A kernel row is read in `taps` runs of `inputs`. If the channel count is not a multiple of
    # STEP, the row is read in one run, padded with zero weights.
    int taps, inputs
    bint has_relu  # outputs uint8 activations; otherwise floats
    int8_t* weights  # [block][four inputs][output of the block][input of the four]
    float* scales  # for each output: its value is scale * sum + bias
    float* biases


cdef inline TensorView create_square_view(void* data, int size, int pixel_bytes) noexcept nogil:
    return TensorView(<uint8_t*>data, pixel_bytes, size * pixel_bytes)


cdef inline TensorView offset_view(TensorView view, int x, int y, int channel) noexcept nogil:
    view.data += y * view.row_bytes + x * view.pixel_bytes + channel
    return view
