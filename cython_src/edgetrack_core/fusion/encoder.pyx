"""Encodes training patches with the code that makes the networks' input in the tracker."""

from libc.stdint cimport uint8_t

from ..base.frame cimport Frame, close_frame, open_frame
from ..base.geometry cimport CentreBox
from ..base.memory cimport Memory
from ..imaging.fft cimport GRID_SIZE
from .colour_model cimport ColourModel
from .features cimport INPUT_CHANNELS, FeatureExtractor


cdef class Encoder:
    """Each call takes a whole BGR image as the patch."""

    cdef Memory memory
    cdef FeatureExtractor features
    cdef ColourModel colour_model

    def __init__(self):
        self.memory = Memory()
        self.features, self.colour_model = FeatureExtractor(self.memory), ColourModel(self.memory)
        self.memory.commit()

    cdef int sample_image(self, image) except -1:
        cdef Frame frame
        try:
            open_frame(&frame, (image,))
            self.features.sample_patch(
                &frame, CentreBox(frame.width / 2, frame.height / 2, frame.width, frame.height)
            )
        finally:
            close_frame(&frame)
        return 0

    def update_colour_model(self, image, box, float learning_rate):
        """`box` is a centre and a size in the patch."""
        self.sample_image(image)
        self.colour_model.update(
            self.features.colours, CentreBox(box[0], box[1], box[2], box[3]), learning_rate
        )

    def encode(self, image, float aspect_ratio):
        """Returns the uint8 input, of shape (32, 32, 24)."""
        cdef bytearray levels = bytearray(GRID_SIZE * GRID_SIZE * INPUT_CHANNELS)
        self.sample_image(image)
        self.features.extract_features(self.colour_model.table)
        self.features.encode_network_input(
            <uint8_t*><char*>levels, GRID_SIZE * INPUT_CHANNELS, aspect_ratio
        )
        return levels
