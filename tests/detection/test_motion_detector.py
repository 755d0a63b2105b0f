import cv2
import numpy as np
import pytest

from edgetrack.camera.camera_model import CameraModel
from edgetrack.camera.pose import CameraPose
from edgetrack.detection.motion_detector import MotionDetector
from edgetrack.evaluation.sot_metrics import compute_ious
from support.synthetic_video import (
    SIZE,
    create_texture,
    get_box,
    is_near,
    read_video,
    render_frame,
    render_thermal_frame,
)

PANORAMA = create_texture(0, (900, 400), (90, 70, 30), (150, 120, 70))
BACKGROUND = PANORAMA[: SIZE[1], : SIZE[0]]


def run_detector(render, frame_count=120, get_pose=lambda _: None):
    detector = MotionDetector()
    detections = (
        (i, detector.detect(render(i), i / 30, get_pose(i))) for i in range(0, frame_count, 3)
    )
    return [(index, box) for index, boxes in detections for box in boxes]


def add_noise(image, index, sigma):
    noise = np.random.default_rng(index).normal(0, sigma, image.shape)
    return np.clip(image + noise, 0, 255).astype(np.uint8)


def render_entering_object(index):
    return BACKGROUND if index < 10 else render_frame(index)


@pytest.mark.parametrize(
    "render",
    [
        render_frame,
        render_thermal_frame,
        render_entering_object,
        lambda i: add_noise(render_entering_object(i), i, 6),
        lambda i: cv2.convertScaleAbs(render_entering_object(i), alpha=1 - i / 300),
    ],
    ids=["present in first frame", "thermal", "arriving", "in noise", "at dusk"],
)
def test_moving_object_is_detected_without_ghost(render):
    detections = run_detector(render, 90)
    assert detections and detections[0][0] <= 60
    assert all(is_near(box, get_box(index), 0.3) for index, box in detections)


def render_shadow(index):
    image = BACKGROUND.copy()
    image[60:140, 2 * index : 2 * index + 70] //= 2
    return image


def render_foliage(index):
    image = BACKGROUND.copy()
    for leaf in range(8):
        sway = 7 * np.sin(index / (4 + leaf % 3) + leaf)
        cv2.circle(
            image, (round(30 + 36 * leaf + sway), 40 + 20 * (leaf % 3)), 8, (20, 200, 90), -1
        )
    return image


def create_pan_renderer(speed):
    panorama = PANORAMA.copy()
    for x in range(100, 900, 170):
        cv2.rectangle(panorama, (x, 100), (x + 30, 140), (250, 250, 250), -1)
    shift = lambda index: np.float32([[1, 0, -speed * max(index - 20, 0)], [0, 1, 0]])  # noqa: E731
    return lambda index: cv2.warpAffine(panorama, shift(index), SIZE)


@pytest.mark.parametrize(
    "render",
    [
        lambda i: add_noise(BACKGROUND, i, 20),
        lambda i: cv2.convertScaleAbs(BACKGROUND, alpha=1.8 if i // 20 % 2 else 0.6),
        render_shadow,
        render_foliage,
        create_pan_renderer(0.3),
        create_pan_renderer(1),
        create_pan_renderer(4),
    ],
    ids=["noise", "illumination", "shadow", "foliage", "slow pan", "pan", "fast pan"],
)
def test_scene_without_moving_object_gives_no_detection(render):
    assert run_detector(render) == []


def test_known_camera_zoom_gives_no_detection():
    assert (
        run_detector(
            render_frame, 90, lambda i: CameraPose(CameraModel.from_fov(90 - i / 1.5, SIZE))
        )
        == []
    )


def test_real_pedestrians_are_detected(data_directory):
    directory, detector = data_directory / "crowds/pets09_S3-MF1", MotionDetector()
    ground_truth = np.loadtxt(directory / "gt.txt", delimiter=",")
    detections = [
        compute_ious(np.array([box]), ground_truth[ground_truth[:, 0] == index + 1, 2:6]).max()
        for index, frame in enumerate(read_video(directory / "video.mp4"))
        for box in detector.detect(frame, index / 7)
    ]
    assert len(detections) >= 5 and min(detections) > 0.2 and np.mean(detections) > 0.5


def test_small_walker_present_in_first_frame_is_detected_within_three_quarters_of_a_second():
    def render_walker(index):
        image = BACKGROUND.copy()
        image[100:144, 180 - index : 196 - index] = texture
        return image

    texture = create_texture(3, (16, 44), (0, 0, 0), (50, 40, 30))
    index, box = run_detector(render_walker, 60)[0]
    assert index <= 21 and is_near(box, (180 - index, 100, 16, 44), 0.3)
