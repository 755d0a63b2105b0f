"""Converts sensor_msgs/CameraInfo to a camera model."""

from dataclasses import replace
from typing import Any

from edgetrack.camera.calibration import create_calibration
from edgetrack.camera.camera_model import CameraModel


def get_camera_info_topic(image_topic: str) -> str:
    """Returns the sibling topic `camera_info`, as image_transport does."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"


def create_camera_model(info: Any, image_topic: str, size: tuple[int, int]) -> CameraModel | None:
    """Returns the model for images of `size` (width, height), or None if `info` is uncalibrated.

    Raises ValueError if `info` is invalid, or is for another aspect ratio.
    """
    if info.k[0] == 0:
        return None
    matrix, distortion, model_name = info.k, info.d, info.distortion_model
    if "rect" in image_topic.removesuffix("/compressed").rpartition("/")[2].split("_"):
        # A rectified image, such as image_rect_color, is described by the projection matrix.
        projection = [value for index, value in enumerate(info.p) if index % 4 < 3]
        matrix, distortion, model_name = projection if info.p[0] else info.k, [], ""
    fields = {
        "k": [str(value) for value in matrix],
        "d": [str(value) for value in distortion],
        "distortionmodel": model_name,
        "width": str(info.width),
        "height": str(info.height),
    }
    model = create_calibration(fields).camera_model
    if info.roi.width and info.roi.height:
        centre = model.centre[0] - info.roi.x_offset, model.centre[1] - info.roi.y_offset
        model = replace(model, size=(info.roi.width, info.roi.height), centre=centre)
    scale_x, scale_y = (1 / max(binning, 1) for binning in (info.binning_x, info.binning_y))
    return replace(
        model,
        size=(max(int(model.size[0] * scale_x), 1), max(int(model.size[1] * scale_y), 1)),
        focal=(model.focal[0] * scale_x, model.focal[1] * scale_y),
        centre=(model.centre[0] * scale_x, model.centre[1] * scale_y),
    ).resize(size)
