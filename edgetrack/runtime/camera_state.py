"""Attaches the camera model and the attitude to each frame."""

from collections.abc import Callable

from edgetrack.camera.calibration import Calibration
from edgetrack.camera.camera_model import CameraModel
from edgetrack.camera.geolocation import GeoPose
from edgetrack.camera.pose import CameraPose
from edgetrack.camera.rotation import Rotation
from edgetrack.sources.frame import Frame


class CameraStateProvider:
    def __init__(
        self, fov: float | None = None, calibration: Calibration | None = None, rotate: int = 0
    ) -> None:
        """`fov` is the horizontal field of view in degrees, after rotating by `rotate` degrees.

        `calibration` is of the image before the rotation.
        """
        self.get_attitude: Callable[[Frame], Rotation | None] = lambda _: None
        self.get_geo_pose: Callable[[Frame], GeoPose | None] = lambda _: None
        self._fov = fov
        self._calibration = calibration
        self._quarter_turns = rotate // 90
        self._camera_model: CameraModel | None = None

    def set_fov(self, fov: float) -> None:
        """Sets the horizontal field of view, in degrees, for later frames."""
        if self._camera_model is not None:
            self._camera_model = self._camera_model.with_fov(fov)
        self._fov = fov

    def attach_pose(self, frame: Frame) -> None:
        """Sets `frame.pose`. Raises ValueError if the calibration does not match the frame size."""
        if self._camera_model is None or self._camera_model.size != frame.size:
            self._camera_model = self._create_camera_model(frame.size)
        if (camera_model := self._camera_model or frame.camera_model) is not None:
            attitude, geo_pose = self.get_attitude(frame), self.get_geo_pose(frame)
            frame.pose = CameraPose(camera_model, attitude, geo_pose)

    def _create_camera_model(self, size: tuple[int, int]) -> CameraModel | None:
        if self._calibration is None:
            return None if self._fov is None else CameraModel.from_fov(self._fov, size)
        camera_model = self._calibration.get_camera_model(
            size[::-1] if self._quarter_turns % 2 else size
        )
        for _ in range(self._quarter_turns):
            camera_model = camera_model.rotate_clockwise()
        return camera_model if self._fov is None else camera_model.with_fov(self._fov)
