"""Reduces each data set to one compact archive, which is all that the networks' training reads.

An archive is a zip of H.264 clips or WebP images. Each has a JSON file of the same stem, with
its annotations in its own pixels.
"""

import io
import itertools
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from edgetrack.training.dataset import (
    CONTEXT_RADIUS,
    MAX_CROP_COUNT,
    MAX_TARGET_SIZE,
    Image,
    read_frames,
    scale_image,
)
from tools.pretraining import pseudo_labels
from tools.pretraining.image_datasets import AnnotatedImage

Entry = tuple[str, bytes, dict[str, Any]]  # file name, content and annotations

_MIN_INSTANCE_SIZE = 14  # pixels, after scaling
_MAX_IMAGE_SIZE = 448  # pixels a side; a larger image is cropped round its objects
_WEBP_QUALITY = 60
_H264_CRF = "25"
_MIN_CLIP_LENGTH = 6
# Clips of one UCF11 group share a source video, so the split is by group.
_UCF11_VALIDATION_GROUPS = range(22, 26)


def write_archive(path: Path, create_entries: Callable[[], Iterable[Entry]]) -> None:
    """Does nothing if `path` exists. An interrupted run leaves no partial archive there."""
    if path.exists():
        return
    partial_path = path.with_suffix(".partial")
    with zipfile.ZipFile(partial_path, "w") as archive:
        for name, content, annotations in tqdm(create_entries(), path.stem, mininterval=10):
            archive.writestr(name, content)
            text = json.dumps(annotations, separators=(",", ":"))
            archive.writestr(f"{Path(name).stem}.json", text, zipfile.ZIP_DEFLATED)
    partial_path.replace(path)


def _round_list(values: Any) -> Any:
    return np.round(values, 1).tolist()


def encode_images(images: Iterable[AnnotatedImage]) -> Iterator[Entry]:
    """Each image, scaled until its median object is at most `MAX_TARGET_SIZE`."""
    for path, instances in images:
        boxes = np.array([instance.box for instance in instances]).reshape(-1, 4)
        sizes = np.sqrt(boxes[:, 2:].prod(axis=1))
        if not (is_usable := sizes >= _MIN_INSTANCE_SIZE).any():
            continue
        scale = min(MAX_TARGET_SIZE / float(np.median(sizes[is_usable])), 1)
        image = scale_image(np.asarray(cv2.imread(str(path))), scale)
        boxes, size = boxes * scale, np.array(image.shape[1::-1])
        # The window is centred on the usable object with the most others near it.
        centres = boxes[is_usable, :2] + boxes[is_usable, 2:] / 2
        is_near = abs(centres[:, None] - centres).max(axis=2) < 0.4 * _MAX_IMAGE_SIZE
        corner = centres[is_near.sum(axis=1).argmax()] - _MAX_IMAGE_SIZE / 2
        left, top = corner = corner.clip(0, np.maximum(size - _MAX_IMAGE_SIZE, 0)).astype(int)
        image = image[top : top + _MAX_IMAGE_SIZE, left : left + _MAX_IMAGE_SIZE]
        boxes[:, :2] -= corner
        is_kept = (sizes * scale >= _MIN_INSTANCE_SIZE) & (boxes[:, :2] > -2).all(axis=1)
        is_kept &= (boxes[:, :2] + boxes[:, 2:] < np.add(image.shape[1::-1], 2)).all(axis=1)
        annotations = [
            {
                "label": label,
                "box": _round_list(box),
                "polygons": [_round_list(np.reshape(p, (-1, 2)) * scale - corner) for p in outline],
            }
            for (label, _, outline), box in itertools.compress(
                zip(instances, boxes, strict=True), is_kept
            )
        ]
        if annotations:
            _, content = cv2.imencode(".webp", image, (cv2.IMWRITE_WEBP_QUALITY, _WEBP_QUALITY))
            yield f"{path.stem}.webp", content.tobytes(), {"instances": annotations}


def encode_clip(
    name: str, frames: Iterable[Image], boxes: NDArray[np.float64], **annotations: str
) -> Entry:
    """A clip, subsampled, downscaled and cropped to its targets' context.

    `boxes` has the shape (frames, tracks, 4), with NaN where a target is absent.
    """
    stride = -(-len(boxes) // MAX_CROP_COUNT)
    boxes = boxes[::stride]
    sizes = np.sqrt(boxes[..., 2:].prod(axis=2))
    scale = min(MAX_TARGET_SIZE / float(np.nanpercentile(sizes, 30)), 1)
    margin = CONTEXT_RADIUS * np.nanmedian(sizes)
    left, top = np.maximum(np.nanmin(boxes[..., :2], (0, 1)) - margin, 0).astype(int)
    right, bottom = (np.nanmax(boxes[..., :2] + boxes[..., 2:], (0, 1)) + margin).astype(int)
    content = io.BytesIO()
    with av.open(content, "w", "mp4") as container:
        options = {"crf": _H264_CRF, "preset": "veryfast", "threads": "1"}
        stream = container.add_stream("h264", 30, options=options)
        for index, frame in enumerate(itertools.islice(frames, 0, stride * len(boxes), stride)):
            image = scale_image(frame[top:bottom, left:right], scale)
            image = np.ascontiguousarray(image[: len(image) & ~1, : image.shape[1] & ~1])
            if index == 0:
                stream.height, stream.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    boxes = _round_list((boxes - (left, top, 0, 0)) * scale)
    return f"{name}.mp4", content.getvalue(), {"boxes": boxes, **annotations}


def encode_mot_sequence(directory: Path) -> Entry:
    """The pedestrians of a MOTChallenge sequence, while they are mostly visible."""
    rows = np.loadtxt(directory / "gt.txt", delimiter=",")
    frames = list(read_frames(directory / "video.mp4"))
    rows = rows[(rows[:, 6] != 0) & (rows[:, 7] == 1) & (abs(rows[:, 8]) > 0.6)]
    track_ids, track_indices = np.unique(rows[:, 1], return_inverse=True)
    boxes = np.full((len(frames), len(track_ids), 4), np.nan)
    boxes[rows[:, 0].astype(int) - 1, track_indices] = rows[:, 2:6]
    return encode_clip(directory.name, frames, boxes, group="mot", source=directory.name)


def encode_ucf11(
    directory: Path, teacher: pseudo_labels.Teacher, *, is_validation: bool
) -> Iterator[Entry]:
    """Training clips are many and sparse in time. Validation clips are dense enough to track."""
    clips_per_group, stride, max_frame_count = (2, 2, 60) if is_validation else (4, 5, 20)
    for video_path, annotation_path in pseudo_labels.find_clips(directory):
        *_, group_number, clip_number = video_path.stem.split("_")
        is_in_split = (int(group_number) in _UCF11_VALIDATION_GROUPS) == is_validation
        if is_in_split and int(clip_number) <= clips_per_group:
            frames, boxes = pseudo_labels.label_clip(
                teacher, video_path, annotation_path, stride, max_frame_count
            )
            if len(frames) >= _MIN_CLIP_LENGTH:
                group, source = f"ucf11-{video_path.parts[-3]}", video_path.parent.name
                yield encode_clip(
                    video_path.stem, frames, boxes[:, None], group=group, source=source
                )
