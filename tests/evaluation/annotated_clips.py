"""Small annotated clips on disk."""

import cv2
import numpy as np

SIZE = 96, 72


def get_box(index):
    return [10 + index % 50, 20, 24, 24]


def render_frame(index):
    """The target moves right, and the bottom rows' brightness encodes the frame index."""
    frame = np.full((SIZE[1], SIZE[0], 3), 90, np.uint8)
    x, y, w, h = get_box(index)
    frame[y : y + h, x : x + w] = np.random.default_rng(0).integers(0, 255, (h, w, 3))
    frame[-8:] = index % 25 * 10
    return frame


def decode_frame_index(frame):
    """Returns the index modulo 25."""
    return round(frame[-4:].mean() / 10)


def write_images(directory, frame_count, name="{:04}.jpg"):
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(frame_count):
        cv2.imwrite(str(directory / name.format(index + 1)), render_frame(index))


def write_video(path, frame_count):
    path.parent.mkdir(parents=True, exist_ok=True)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 30, SIZE)
    for index in range(frame_count):
        video.write(render_frame(index))
    video.release()


def write_ground_truth(path, indices):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(map(str, get_box(index))) + "\n" for index in indices))


def write_otb_sequence(directory, frame_count=8):
    write_images(directory / "img", frame_count)
    write_ground_truth(directory / "groundtruth_rect.txt", range(frame_count))
