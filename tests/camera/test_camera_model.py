"""Tests the camera model against OpenCV's projection, and each tool's calibration files."""

import json

import cv2
import numpy as np
import pytest

from edgetrack.camera.calibration import read_calibration
from edgetrack.camera.camera_model import CameraModel
from edgetrack.camera.pose import CameraPose
from edgetrack.camera.rotation import Rotation

SIZE = (1280, 720)
MATRIX = np.array([[700, 0, 652.5], [0, 690, 349.5], [0, 0, 1]])
BARREL = [-0.3, 0.1, 0.002, -0.003, -0.01]
RATIONAL_THIN_PRISM = [*BARREL, 0.02, 0.01, 0.001, 0.003, -0.001, 0.002, 0.001]
FISHEYE = [-0.03, 0.01, -0.004, 0.001]
RAYS = np.array([[x, y, 1.0] for x in np.linspace(-1.1, 1.1, 7) for y in (-0.55, 0, 0.55)])
ROS = """image_width: 1280
image_height: 720
camera_name: narrow_stereo/left
camera_matrix:
  rows: 3
  cols: 3
  data: [ 700.     ,    0.     ,  652.5,
            0.     ,  690.     ,  349.5,
            0.     ,    0.     ,    1.     ]
distortion_model: {model}
distortion_coefficients:
  rows: 1
  cols: 5
  data: {distortion}
"""
CAMERA_INFO = """header:
  stamp:
    sec: 0
  frame_id: ''
height: 720
width: 1280
distortion_model: plumb_bob
d:
{distortion}
k:
{matrix}
roi:
  do_rectify: false
---
"""


def write_with_opencv(path, distortion):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Mon Jan  4 12:00:00 2027")
    storage.write("image_width", SIZE[0])
    storage.write("image_height", SIZE[1])
    storage.write("camera_matrix", MATRIX)
    storage.write("distortion_coefficients", np.array([distortion]))
    storage.release()
    return path


def write_calibration(directory, text, encoding="utf-8"):
    (path := directory / "lens").write_bytes(text.encode(encoding))
    return path


def load_camera_model(path, size=SIZE):
    return read_calibration(str(path)).get_camera_model(size)


def project_rays(project, distortion):
    zero = np.zeros(3)
    return project(RAYS[:, None], zero, zero, MATRIX, np.array(distortion))[0][:, 0] + 0.5


def assert_angles(camera_model, pixels, rays=RAYS):
    actual = [camera_model.pixel_to_angles(pixel) for pixel in pixels]
    assert np.abs(actual - np.degrees(np.arctan(rays[:, :2]))).max() < 1e-3


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize("distortion", [BARREL, RATIONAL_THIN_PRISM])
def test_opencv_calibration_angles_match_opencv(tmp_path, suffix, distortion):
    path, pixels = (
        write_with_opencv(tmp_path / f"a.{suffix}", distortion),
        project_rays(cv2.projectPoints, distortion),
    )
    assert_angles(load_camera_model(path), pixels)
    assert_angles(load_camera_model(path, (640, 360)), pixels / 2)
    rotated_pixels = np.c_[SIZE[1] - pixels[:, 1], pixels[:, 0]]
    assert_angles(
        load_camera_model(path).rotate_clockwise(), rotated_pixels, np.c_[-RAYS[:, 1], RAYS[:, 0]]
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ros_calibration_variants_give_same_angles(tmp_path, encoding):
    def format_yaml_list(numbers):
        return "\n".join(f"- {number}" for number in numbers)

    for text in (
        ROS.format(model="plumb_bob", distortion=BARREL),
        "# mine\n" + ROS.format(model='"plumb_bob"', distortion=BARREL).replace("\n", "\r\n"),
        CAMERA_INFO.format(
            distortion=format_yaml_list(BARREL), matrix=format_yaml_list(MATRIX.flat)
        ),
        json.dumps({"camera_matrix": MATRIX.tolist(), "dist_coeff": [BARREL]}),
    ):
        camera_model = load_camera_model(write_calibration(tmp_path, text, encoding))
        assert_angles(camera_model, project_rays(cv2.projectPoints, BARREL))


@pytest.mark.parametrize(
    "size_fields",
    [
        {"resolution": [1280, 720]},
        {"DIM": [1280, 720]},
        {"imageSize": {"Width": 1280, "Height": 720}},
        {"frame-size": "1280 x 720"},
        {"img_shape": [720, 1280, 3]},
        {"size": "A4", "w": 1280, "h": 720},
    ],
    ids=json.dumps,
)
def test_calibration_size_in_any_form_scales_model(tmp_path, size_fields):
    text = json.dumps({"mtx": MATRIX.tolist(), "dist": BARREL} | size_fields, indent="\t")
    camera_model = load_camera_model(write_calibration(tmp_path, text), (1600, 900))
    assert_angles(camera_model, project_rays(cv2.projectPoints, BARREL) * 1.25)


@pytest.mark.parametrize(
    ("model_fields", "project"),
    [
        ({"fisheye": True}, cv2.fisheye.projectPoints),
        ({"model": "OPENCV_FISHEYE"}, cv2.fisheye.projectPoints),
        ({"camera_model": "pinhole", "distortion_model": "Equidistant"}, cv2.fisheye.projectPoints),
        ({"fisheye_model": 0, "model": "IMX219"}, cv2.projectPoints),
    ],
)
def test_calibration_stated_model_selects_projection(tmp_path, model_fields, project):
    text = json.dumps({"K": MATRIX.tolist(), "D": FISHEYE} | model_fields)
    assert_angles(
        load_camera_model(write_calibration(tmp_path, text)), project_rays(project, FISHEYE)
    )


def test_fisheye_angles_match_opencv(tmp_path):
    camera_model = load_camera_model(
        write_calibration(tmp_path, ROS.format(model="equidistant", distortion=FISHEYE))
    )
    pixels = project_rays(cv2.fisheye.projectPoints, FISHEYE)
    assert_angles(camera_model, pixels)
    assert np.allclose(
        [camera_model.ray_to_pixel(camera_model.pixel_to_ray(pixel)) for pixel in pixels], pixels
    )


def test_opencv_4_yaml_header_and_json_comment_are_accepted(tmp_path):
    yaml_text = "%YAML:1.0\n---\n" + VALID_YAML.replace("matrix:", "matrix: !!opencv-matrix")
    json_text = f'{{\n  // flags: +fix_k4\n  "K": {MATRIX.tolist()}, "D": {BARREL}\n}}'
    for text in (yaml_text, json_text):
        camera_model = load_camera_model(write_calibration(tmp_path, text))
        assert_angles(camera_model, project_rays(cv2.projectPoints, BARREL))


def test_non_invertible_model_gives_corner_angles_with_right_sign(tmp_path):
    camera_model = load_camera_model(
        write_calibration(tmp_path, ROS.format(model="plumb_bob", distortion=[-0.4, 0, 0, 0]))
    )
    assert all(20 < angle < 60 for angle in camera_model.pixel_to_angles(SIZE))


VALID_YAML = ROS.format(model="plumb_bob", distortion=BARREL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a calibration"),
        ("\0\1 junk", "not a calibration"),
        ("a: " + "[" * 100_000, "not a calibration"),
        ("#" * 2**21, "at most"),
        (json.dumps({"K": MATRIX.tolist(), "D": FISHEYE, "DIM": SIZE}), "set distortion_model"),
        (json.dumps({"K": MATRIX.tolist(), "D": BARREL, "xi": 1.2}), "omnidirectional"),
        (VALID_YAML.replace("image_", "x").replace("652.5", "511.5"), "add image_width"),
        ("k: &a [*a]", "not a calibration"),
        ("<a><b></a>", "mismatched tag"),
        ("fov: 60", "no camera_matrix"),
        (VALID_YAML.replace("700.", "0"), "camera_matrix is not"),
        (VALID_YAML.replace("700.", ".nan"), "where a number should be"),
        ('{"K": [null, 0, 640, 0, 700, 360, 0, 0, 1]}', "where a number should be|not a calib"),
        (VALID_YAML.replace("plumb_bob", "double_sphere"), "double_sphere"),
        (VALID_YAML.replace("distortion_co", "co"), "no distortion_coefficients"),
        (VALID_YAML.replace("-0.3, 0.1,", ""), "3 distortion_coefficients"),
        (VALID_YAML.replace("720", "960"), "another aspect ratio"),
        (VALID_YAML.replace("image_", "x").replace("652.5", "320"), "add image_width"),
    ],
    ids=lambda value: value[:24],
)
def test_read_calibration_invalid_file_raises_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        load_camera_model(write_calibration(tmp_path, text))


def test_fov_spans_frame_and_zoom_keeps_axis(tmp_path):
    assert CameraModel.from_fov(90, SIZE).pixel_to_angles((1280, 0)) == pytest.approx(
        (45, -29.358), abs=1e-3
    )
    camera_model = load_camera_model(write_calibration(tmp_path, VALID_YAML))
    assert camera_model.with_fov(30).fov == pytest.approx(30, abs=0.01)
    assert camera_model.with_fov(30).pixel_to_angles(camera_model.centre) == (0, 0)


def test_compute_motion_matches_ray_projection(tmp_path):
    camera_model, near = load_camera_model(write_calibration(tmp_path, VALID_YAML)), (1000, 200)
    rotation = Rotation.from_euler(*np.radians([3, 1, -2]))
    before, after = (
        CameraPose(camera_model, Rotation()),
        CameraPose(camera_model.with_fov(80), rotation),
    )
    motion = np.array(after.compute_motion_since(before, near))
    expected = after.camera_model.ray_to_pixel(
        rotation.inverse.rotate_ray(camera_model.pixel_to_ray((1010, 190)))
    )
    assert motion @ [1010, 190, 1] == pytest.approx(expected, abs=0.1)
    assert CameraPose(camera_model).compute_motion_since(before, near) is None
    assert (
        CameraPose(camera_model, Rotation.from_euler(yaw=3)).compute_motion_since(before, near)
        is None
    )
