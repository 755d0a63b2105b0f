"""Loads the detector that `--acquire` names."""

import functools
import importlib
import os
import ssl  # noqa: F401 (otherwise loading GStreamer leaves a detector's asyncio without it)
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from edgetrack.tracking.pixel_formats import Pixels

# Takes a BGR image of shape (h, w, 3), and returns rows for `parse_detections`.
Detector = Callable[[Pixels], Iterable[Any] | None]


@functools.cache
def load_detector(name: str, min_score: float | None) -> Detector:
    """Loads MODEL.onnx, MODULE:FUNCTION or FILE.py:FUNCTION, or raises ValueError with the cause.

    `min_score` replaces a model's default score threshold.
    """
    if name.lower().endswith(".onnx"):
        from edgetrack.detection.onnx_detector import OnnxDetector

        return OnnxDetector(Path(name), min_score).detect
    module, _, function = name.rpartition(":")
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).absolute().parent))
        module = Path(module).stem
    else:
        sys.path.append(os.curdir)
    try:
        detector: Detector = getattr(importlib.import_module(module), function)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load the detector {name}: {format_exception(error)}") from None
    if not callable(detector):
        raise ValueError(f"the detector {name} is not a function")
    return detector


def format_exception(error: BaseException) -> str:
    """Returns the type and the message of an exception from the user's code."""
    return f"{type(error).__name__}: {error}"
