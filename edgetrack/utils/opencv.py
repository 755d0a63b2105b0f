"""Imports OpenCV with logging disabled, and with a limit on the size of decoded images."""

import os

from edgetrack.utils.limits import MAX_PIXELS

os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))

import cv2

__all__ = ["cv2"]
