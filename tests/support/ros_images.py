"""The fields of sensor_msgs/Image, in each encoding."""

import array

import cv2
import numpy as np

BAYER_ENCODINGS = [f"bayer_{pattern}8" for pattern in ("rggb", "bggr", "gbrg", "grbg")]
COLOUR_ENCODINGS = ["bgr8", "rgb8", "bgra8", "rgba8", "yuv422", "yuv422_yuy2", "nv12", "nv21"]
COLOUR_ENCODINGS += BAYER_ENCODINGS
GREY_ENCODINGS = ["mono8", "mono16", "16UC1"]


def encode_pixels(image, encoding):
    height, width = image.shape[:2]
    channels = dict(zip("bgra", cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)), strict=True))
    if encoding in GREY_ENCODINGS:
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        return grey if encoding == "mono8" else grey.astype("<u2") + 0x7400
    if encoding in BAYER_ENCODINGS:
        mosaic = np.empty((height, width), np.uint8)
        for index, name in enumerate(encoding[6:10]):
            cells = slice(index // 2, None, 2), slice(index % 2, None, 2)
            mosaic[cells] = channels[name][cells]
        return mosaic
    if encoding.endswith("8"):
        return np.dstack([channels[name] for name in encoding[:-1]])
    i420 = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
    luma, (u, v) = i420[:height], i420[height:].reshape(2, height // 2, width // 2)
    chroma = np.dstack((v, u) if encoding == "nv21" else (u, v)).reshape(-1, width)
    if encoding.startswith("nv"):
        return np.vstack((luma, chroma))
    chroma = chroma.repeat(2, axis=0)
    return np.dstack((chroma, luma) if encoding == "yuv422" else (luma, chroma))


def create_image_fields(image, encoding, padding=0):
    """`image` is BGR, and `padding` is the number of unused bytes after each row."""
    pixels = encode_pixels(image, encoding)
    rows = np.pad(pixels.view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    return {
        "height": image.shape[0],
        "width": image.shape[1],
        "encoding": encoding,
        "is_bigendian": 0,
        "step": rows.shape[1],
        "data": array.array("B", rows.tobytes()),
    }
