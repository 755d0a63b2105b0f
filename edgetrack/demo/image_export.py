"""Exports the demo as a contact sheet or a small animation."""

import numpy as np

from edgetrack.demo.scene import Scene
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.tracking.pixel_formats import Pixels, to_bgr
from edgetrack.utils.output_file import OutputFile
from edgetrack.video.overlay import draw_overlay

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
ANIMATION_SUFFIXES = (".webp", ".gif")
_SIZE = (480, 270)
_GRID_SIZE = 3
# Every fourth frame, at twice the speed.
_ANIMATION_STEP, _ANIMATION_SPEED = 4, 2
_WEBP_QUALITY = 20


class ImageExportSink(Sink):
    def __init__(self, file: OutputFile) -> None:
        self._file = file
        self._animated = file.path.suffix.lower() in ANIMATION_SUFFIXES
        self._step = _ANIMATION_STEP if self._animated else Scene.FRAME_COUNT // _GRID_SIZE**2
        self._images: list[Pixels] = []

    def send(self, output: FrameOutput) -> None:
        if output.frame is not None and output.message.frame % self._step == 0:
            image = draw_overlay(output.frame, output.message, _SIZE)
            self._images.append(to_bgr(image, "i420")[..., ::-1])

    def save(self) -> None:
        """Writes the collected frames, in the format of the file's suffix."""
        from PIL import Image  # a dependency of scikit-image; OpenCV 4 cannot write animations

        if self._animated:
            first, *rest = map(Image.fromarray, self._images)
            duration = round(1000 * self._step / Scene.FRAME_RATE / _ANIMATION_SPEED)
            options = {"duration": duration, "loop": 0, "quality": _WEBP_QUALITY}
            first.save(self._file.path, None, save_all=True, append_images=rest, **options)
        else:
            starts = range(0, _GRID_SIZE**2, _GRID_SIZE)
            rows = [np.hstack(self._images[start : start + _GRID_SIZE]) for start in starts]
            Image.fromarray(np.vstack(rows)).save(self._file.path)
