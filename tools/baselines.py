"""Third-party trackers with edgetrack's interface. Some need OpenCV's contrib modules or ncnn."""

import runpy
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2

from edgetrack import Box, Result, State
from edgetrack.tracking.pixel_formats import Pixels

BASELINES = {
    "lightfc": "LightFC",
    "nano3": "NanoTrack v3",
    "nano3-ort": "NanoTrack v3 in ONNX Runtime",
    "nano": "NanoTrack v2",
    "fear": "FEAR-XS",
    "vit": "VitTrack",
    "csrt": "CSRT",
    "kcf": "KCF",
    "mosse": "MOSSE",
}
SAME_WEIGHTS_AS = {"nano3-ort": "nano3"}
# The script in the data directory that implements a tracker, and the class in it.
_SCRIPT_CLASSES = {
    "lightfc": ("lightfc.py", "LightFC"),
    "nano3": ("siamese.py", "NanoTrack3"),
    "fear": ("siamese.py", "FearXs"),
}


class _OnnxRuntimeNet:
    """ONNX Runtime on one thread, with the methods of `cv2.dnn.Net` that siamese.py calls."""

    def __init__(self, model_path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"])
        self._first_input = self._session.get_inputs()[0].name
        self._inputs: dict[str, Any] = {}

    def setInput(self, value: Any, name: str | None = None) -> None:
        self._inputs[name or self._first_input] = value

    def forward(self, outputs: Sequence[str] | None = None) -> Any:
        values = self._session.run(outputs, self._inputs)
        return values if outputs else values[0]


class _NanoTrack3InOnnxRuntime:
    """OpenCV computes the template: the model's input size is fixed, and `init` is not timed."""

    def __init__(self, model_directory: Path) -> None:
        self._tracker = _create_tracker("nano3", model_directory)
        self._nets = [
            _OnnxRuntimeNet(model_directory / f"nanotrack3_{part}.onnx")
            for part in ("backbone", "head")
        ]
        self.update = self._tracker.update

    def init(self, frame: Pixels, box: Sequence[int]) -> None:
        self._tracker.init(frame, box)
        self._tracker.backbone, self._tracker.head = self._nets


def _create_tracker(name: str, model_directory: Path) -> Any:
    opencv: Any = cv2  # the type stubs lack the contrib modules
    if name in _SCRIPT_CLASSES:
        script_name, class_name = _SCRIPT_CLASSES[name]
        return runpy.run_path(str(model_directory.parent / script_name))[class_name]()
    if name == "nano3-ort":
        return _NanoTrack3InOnnxRuntime(model_directory)
    if name == "nano":
        parameters = opencv.TrackerNano_Params()
        parameters.backbone = str(model_directory / "nanotrack_backbone_sim.onnx")
        parameters.neckhead = str(model_directory / "nanotrack_head_sim.onnx")
        return opencv.TrackerNano_create(parameters)
    if name == "vit":
        parameters = opencv.TrackerVit_Params()
        parameters.net = str(model_directory / "object_tracking_vittrack_2023sep.onnx")
        return opencv.TrackerVit_create(parameters)
    if name == "mosse":
        return opencv.legacy.TrackerMOSSE_create()
    return getattr(opencv, f"Tracker{name.upper()}_create")()


class BaselineTracker:
    """On a failure or an empty box, the state is `lost` and the previous box is returned."""

    def __init__(self, name: str, model_directory: Path) -> None:
        self._tracker = _create_tracker(name, model_directory)

    def init(self, frame: Pixels, box: Iterable[float]) -> Result:
        self._box = Box(*box)
        self._tracker.init(frame, tuple(round(value) for value in self._box))
        return Result(self._box, 1.0, State.TRACKING)

    def update(self, frame: Pixels) -> Result:
        try:
            is_tracking, box = self._tracker.update(frame)
        except cv2.error:
            is_tracking, box = False, self._box
        if box[2] > 0:
            self._box = Box(*box)
        return Result(self._box, float(is_tracking), State.TRACKING if is_tracking else State.LOST)
