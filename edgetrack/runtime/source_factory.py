"""Creates the video source and the camera state from a config."""

import math
from collections.abc import Callable

from edgetrack.runtime.camera_state import CameraStateProvider
from edgetrack.runtime.config import Config
from edgetrack.sources.readers import Source
from edgetrack.sources.trim_rotate import SourceTransform


def create_source(config: Config, is_cancelled: Callable[[], bool] = lambda: False) -> Source:
    """Returns the source, unopened. `is_cancelled` is polled during long waits."""
    transform = SourceTransform(config.start or 0.0, config.end or math.inf, config.rotate)
    source = Source(
        config.source,
        config.size,
        config.fps,
        config.camera_password_file,
        transform,
        config.camera_ca_file,
        is_cancelled,
    )
    if config.show_log is not None and source.clip is None:
        raise ValueError(f"{config.source}: not a file or a directory, which show_log needs")
    return source


def create_camera_state(config: Config) -> CameraStateProvider:
    """Returns the provider of each frame's camera model. Reads the calibration file, if any."""
    calibration = None
    if config.calibration is not None:
        from edgetrack.camera.calibration import read_calibration

        calibration = read_calibration(config.calibration)
    return CameraStateProvider(config.fov, calibration, config.rotate)
