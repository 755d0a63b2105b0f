"""Estimates the box of the object under a point prompt."""

from ..base.frame cimport Frame, close_frame, open_frame, update_intensity_range
from ..base.geometry cimport CentreBox
from ..base.memory cimport Memory
from ..nn.network cimport Network
from ..nn.siamese_network cimport BoxPrediction, SiameseNetwork
from ..nn.templates cimport TEMPLATE_SIZE
from .colour_model cimport ColourModel
from .features cimport PATCH_SIZE, FeatureExtractor

# In patch pixels: the region assumed to be foreground, and the expected box.
PROMPT_SIZE = 14
EXPECTED_SIZE = 36


def predict_boxes_at_point(Network network, tuple arrays, float x, float y, crop_sizes):
    """Runs `network` on a square crop around (x, y) for each of `crop_sizes`, in frame pixels.

    `arrays` holds the frame's planes. Returns (centre x, centre y, w, h, presence logit, IoU logit)
    for each crop. The presence logit is for an object of about EXPECTED_SIZE in the patch.
    """
    cdef Memory memory = Memory()
    cdef FeatureExtractor features = FeatureExtractor(memory)
    cdef ColourModel colours = ColourModel(memory)
    cdef SiameseNetwork siamese = SiameseNetwork(memory, network)
    memory.commit()
    siamese.connect_layers()
    cdef CentreBox prompt = CentreBox(PATCH_SIZE // 2, PATCH_SIZE // 2, PROMPT_SIZE, PROMPT_SIZE)
    cdef CentreBox expected = CentreBox(
        PATCH_SIZE // 2, PATCH_SIZE // 2, EXPECTED_SIZE, EXPECTED_SIZE
    )
    cdef CentreBox region, box
    cdef float inner[TEMPLATE_SIZE]
    cdef float outer[TEMPLATE_SIZE]
    cdef float low = 0, high = 0
    cdef BoxPrediction prediction
    cdef Frame frame
    predictions = []
    try:
        open_frame(&frame, arrays)
        for crop_size in crop_sizes:
            region = CentreBox(x, y, crop_size, crop_size)
            with nogil:
                update_intensity_range(&frame, region, &low, &high, 1)
                features.sample_patch(&frame, region)
                colours.update(features.colours, prompt, 1)
                features.extract_features(colours.table)
                features.encode_network_input(siamese.input.data, siamese.input.row_bytes, 1)
                siamese.extract_central_features()
                siamese.pool_template(prompt, inner)
                siamese.pool_template(expected, outer)
                prediction = siamese.predict_central_box(inner, outer, expected)
            box = features.patch.to_frame(prediction.box)
            predictions.append(
                (box.x, box.y, box.w, box.h, prediction.presence_logit, prediction.iou_logit)
            )
    finally:
        close_frame(&frame)
    return predictions
