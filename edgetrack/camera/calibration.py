"""Reads a camera model from the files that OpenCV's and ROS's calibration tools write."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from edgetrack.camera.camera_model import COEFFICIENT_COUNT, CameraModel

_MAX_FILE_BYTES = 1 << 20
_MAX_NUMBER = 1e9
# These bound the work that YAML aliases can cause.
_MAX_LIST_LENGTH, _MAX_LIST_DEPTH = 16, 4
# A principal point lies within this fraction of the frame size from the frame's centre.
_MAX_CENTRE_OFFSET = 0.04

# Key names vary with the tool. They are compared in lower case, with letters and digits only.
_MATRIX_KEYS = ("cameramatrix", "k", "mtx", "intrinsicmatrix")
_DISTORTION_KEYS = (
    "distortioncoefficients",
    "distortioncoeffs",
    "distcoeffs",
    "distcoeff",
    "distcoefs",
    "d",
    "dist",
    "distortion",
)
_SIZE_KEY = re.compile(r"(camera|image|img|frame|calib)?(resolution|size|shape|dims?|dimensions)")
_SIZE_KEY_PREFIXES = ("image", "img", "frame", "camera", "")
_MODEL_KEYS = ("distortionmodel", "distortiontype", "cameramodel", "lensmodel", "modeltype")
_FISHEYE_FLAG_KEYS = ("fisheyemodel", "fisheye", "isfisheye")
_FISHEYE_MODELS = {"equidistant", "equi", "fisheye", "opencvfisheye", "kannalabrandt", "kb4"}
_PINHOLE_MODELS = {"plumbbob", "rationalpolynomial", "radtan", "pinhole", "opencv", "brownconrady"}
_UNSUPPORTED_MODELS = {"omni", "mei", "doublesphere", "ds", "eucm", "scaramuzza"}


class Calibration(NamedTuple):
    camera_model: CameraModel
    has_size: bool  # Whether the file states the frame size that it was calibrated at.

    def get_camera_model(self, size: tuple[int, int]) -> CameraModel:
        """Returns the model for frames of `size` (width, height), or raises ValueError."""
        if self.has_size:
            return self.camera_model.resize(size)
        if _compute_centre_offset(self.camera_model.centre, size) > _MAX_CENTRE_OFFSET:
            x, y = self.camera_model.centre
            raise ValueError(
                f"the calibration states no size, and its centre ({x:.0f}, {y:.0f}) is far from "
                f"that of a {size[0]}x{size[1]} frame: add image_width and image_height to it"
            )
        return replace(self.camera_model, size=size)


def read_calibration(path: str) -> Calibration:
    """Reads a YAML, JSON or XML file. Raises ValueError if it is invalid or ambiguous."""
    from edgetrack.camera.calibration_parser import parse_document

    with Path(path).open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    try:
        if len(content) > _MAX_FILE_BYTES:
            raise ValueError(f"a calibration is at most {_MAX_FILE_BYTES} bytes")
        return create_calibration(_normalise_keys(parse_document(content)))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def create_calibration(fields: dict[str, Any]) -> Calibration:
    """`fields` has normalised keys, and numbers as text. Raises ValueError if it is invalid."""
    matrix = _find_numbers(fields, *_MATRIX_KEYS)
    if matrix is None or len(matrix) != 9:
        raise ValueError("it has no camera_matrix of 3 by 3 numbers")
    fx, _, cx, _, fy, cy, *last_row = matrix
    if min(fx, fy) < 1 or last_row != [0, 0, 1]:
        raise ValueError("its camera_matrix is not [fx, 0, cx, 0, fy, cy, 0, 0, 1], in pixels")
    centre = (cx + 0.5, cy + 0.5)  # In these files, 0 is the centre of the first pixel.
    is_fisheye = _read_is_fisheye(fields)
    distortion = _read_distortion(fields, is_fisheye)
    size = _read_size(fields, centre)
    camera_model = CameraModel(size or (0, 0), (fx, fy), centre, distortion, bool(is_fisheye))
    return Calibration(camera_model, size is not None)


def _read_is_fisheye(fields: dict[str, Any]) -> bool | None:
    """Returns None if the file does not state its model."""
    # Unlike distortion_model, the other keys may hold a product's name.
    models = {key: _normalise_name(fields.get(key)) for key in (*_MODEL_KEYS, "model")}
    for key, model in models.items():
        is_known = model in _FISHEYE_MODELS | _PINHOLE_MODELS | {""}
        if model in _UNSUPPORTED_MODELS or (key.startswith("distortion") and not is_known):
            raise ValueError(f"its distortion_model, {fields[key]}, is not supported")
    if "xi" in fields:
        raise ValueError("it has xi: the omnidirectional model is not supported")
    flags = {_normalise_name(fields.get(key)) for key in _FISHEYE_FLAG_KEYS}
    if _FISHEYE_MODELS.intersection(models.values()) or flags & {"1", "true", "yes"}:
        return True
    if _PINHOLE_MODELS.intersection(models.values()) or flags & {"0", "false", "no"}:
        return False
    return None


def _read_distortion(fields: dict[str, Any], is_fisheye: bool | None) -> tuple[float, ...]:
    distortion = _find_numbers(fields, *_DISTORTION_KEYS)
    if distortion is None:
        raise ValueError("it has no distortion_coefficients: for none, write [0, 0, 0, 0]")
    if len(distortion) not in (0, 4, 5, 8, 12, 14):
        raise ValueError(f"it has {len(distortion)} distortion_coefficients, not 4, 5, 8, 12 or 14")
    if any(distortion[4 if is_fisheye else COEFFICIENT_COUNT :]):
        raise ValueError("a tilted sensor, or a fisheye with over 4 coefficients, is not supported")
    if not any(distortion):
        return ()
    if is_fisheye is None and len(distortion) == 4:
        raise ValueError(
            "its 4 distortion coefficients fit two models: set distortion_model to equidistant "
            "if cv2.fisheye calibrated it, and otherwise to plumb_bob"
        )
    return (*distortion, *[0.0] * COEFFICIENT_COUNT)[:COEFFICIENT_COUNT]


def _read_size(fields: dict[str, Any], centre: tuple[float, float]) -> tuple[int, int] | None:
    """Returns the stated (width, height), if any."""
    size = _read_named_size(fields)
    for key, value in fields.items():
        if size is None and _SIZE_KEY.fullmatch(key):
            size = _parse_size(value, centre)
    if size is None:
        return None
    if len(size) != 2 or min(size) < 1:
        raise ValueError("its image_width and image_height must both be given, and be over 0")
    return round(size[0]), round(size[1])


def _read_named_size(fields: dict[str, Any]) -> list[float] | None:
    width, height = (
        _find_numbers(fields, *(prefix + name for name in names for prefix in _SIZE_KEY_PREFIXES))
        for names in (("width", "w"), ("height", "h"))
    )
    return [*(width or ()), *(height or ())] or None


def _parse_size(value: Any, centre: tuple[float, float]) -> list[float] | None:
    """Parses "640x480", a list or a mapping. Returns None for anything else, such as "720p"."""
    if isinstance(value, dict) and "data" not in value:
        return _read_named_size(_normalise_keys(value))
    if isinstance(value, str):
        value = re.findall(r"[\d.]+", value)
    numbers = _parse_numbers(value)
    if len(numbers) not in (2, 3):  # A NumPy shape also has the channel count.
        return None
    size = numbers[:2]
    # A NumPy shape has the height first. The principal point shows which order this one has.
    is_transposed = min(size) >= 1 and (
        _compute_centre_offset(centre, size[::-1]) < _compute_centre_offset(centre, size) / 2
    )
    return size[::-1] if is_transposed else size


def _compute_centre_offset(centre: tuple[float, float], size: Any) -> float:
    """Returns the larger of the x and y offsets from the frame's centre, as a fraction of size."""
    return float(max(abs(centre[0] / size[0] - 0.5), abs(centre[1] / size[1] - 0.5)))


def _normalise_name(name: object) -> str:
    return "".join(filter(str.isalnum, name.lower())) if isinstance(name, str) else ""


def _normalise_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {_normalise_name(key): value for key, value in mapping.items()}


def _find_numbers(fields: dict[str, Any], *keys: str) -> list[float] | None:
    return next((_parse_numbers(fields[key]) for key in keys if key in fields), None)


def _parse_numbers(value: Any, depth: int = 0) -> list[float]:
    """Flattens nested lists, a matrix's `data`, or numbers separated by white space."""
    if depth > _MAX_LIST_DEPTH or (isinstance(value, list) and len(value) > _MAX_LIST_LENGTH):
        raise ValueError("it has a matrix that is too large")
    if isinstance(value, dict):
        return _parse_numbers(value.get("data", "{}"), depth + 1)
    if isinstance(value, list):
        return [number for item in value for number in _parse_numbers(item, depth + 1)]
    try:
        numbers = [float(token) for token in value.split()]
    except ValueError:
        numbers = [math.nan]
    if not all(abs(number) < _MAX_NUMBER for number in numbers):
        raise ValueError(f"it has {value[:40]!r} where a number should be")
    return numbers
