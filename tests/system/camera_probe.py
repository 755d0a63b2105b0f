"""Runs in the guest: opens vivid in each given mode, and prints what the reader delivers as JSON.

Usage: camera_probe.py CASES, where CASES is a JSON list of keyword arguments for `probe_camera`.
"""

import json
import logging.handlers
import subprocess
import sys
from contextlib import closing
from unittest import mock

import cv2
import numpy as np

from edgetrack import Tracker
from edgetrack.sources.readers import Source
from edgetrack.utils.log import log

BAR_COUNT = 8
FRAME_COUNT = 3
OPENCV_CAPTURE = cv2.VideoCapture


class SingleFormatCapture:
    """vivid offers every format. This holds it to `fourcc`, like a camera that has no other."""

    def __init__(self, fourcc, *arguments):
        self._capture = OPENCV_CAPTURE(*arguments)
        code = int.from_bytes(fourcc.encode("latin-1"), "little", signed=True)
        self._capture.set(cv2.CAP_PROP_FOURCC, code)
        assert self._capture.get(cv2.CAP_PROP_FOURCC) % 2**32 == code % 2**32, "not selected"

    def set(self, key, value):
        return key != cv2.CAP_PROP_FOURCC and self._capture.set(key, value)

    def __getattr__(self, name):
        return getattr(self._capture, name)


def probe_camera(device="/dev/video0", fourcc=None, size=None, fps=None, controls=None):
    defaults = {"test_pattern": 1, "osd_text_mode": 2, "y_cbcr_encoding": 0, "quantization": 0}
    settings = ",".join(f"{name}={value}" for name, value in (defaults | (controls or {})).items())
    subprocess.run(["v4l2-ctl", "--device", device, "--set-ctrl", settings], check=True)
    capture_class = (lambda *a: SingleFormatCapture(fourcc, *a)) if fourcc else OPENCV_CAPTURE
    log.handlers = [records := logging.handlers.BufferingHandler(100)]
    with (
        mock.patch("cv2.VideoCapture", capture_class),
        closing(Source(device, size and tuple(size), fps).create_opener()()) as reader,
    ):
        frames = [reader.read() for _ in range(FRAME_COUNT)]
    frame, (width, height) = frames[-1], frames[-1].size
    tracker, box = Tracker(), (width * 3 // 16, height // 3, width // 8, height // 4)
    tracker.init(frames[0].pixels, box, frames[0].pixel_format)
    columns = (np.arange(BAR_COUNT) * 2 + 1) * width // (2 * BAR_COUNT)
    is_grey = frame.pixel_format == "grey"
    image = frame.planes[0] if is_grey else frame.convert_to_bgr()
    return {
        "size": frame.size,
        "frame_rate": frame.frame_rate,
        "has_driver_time": frame.timestamp_seconds != frame.arrival_time,
        "bars": image[height * 3 // 4, columns].tolist(),
        "shares_memory": np.shares_memory(frames[0].planes[0], frame.planes[0]),
        "state": tracker.update(frame.pixels, frame.pixel_format).state.value,
        "log": [record.getMessage() for record in records.buffer],
    }


if __name__ == "__main__":
    for case in json.loads(sys.argv[1]):
        try:
            print(json.dumps(probe_camera(**case)), flush=True)
        except Exception as error:
            print(json.dumps({"error": repr(error)}), flush=True)
