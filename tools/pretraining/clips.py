"""Annotated clips as memory-mapped I420 frames, which is what the tracker reads fastest."""

import json
import pickle
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgetrack.evaluation.groundtruth import Boxes
from edgetrack.tracking.pixel_formats import Planes, get_planes
from edgetrack.training.dataset import Image, read_frames

_MIN_TRACK_LENGTH = 60  # frames, of a MOTChallenge pedestrian
_MAX_TRACK_LENGTH = 200
_MIN_START_VISIBILITY = 0.8
_MAX_ABSENT_VISIBILITY = 0.1
_MIN_START_AREA_RATIO = 0.3  # to the median; a target that leaves the frame has less

# A track is its first frame's index, its boxes, and whether it is unoccluded in each.
_Track = tuple[int, Boxes, NDArray[np.bool_]]
_Video = tuple[str, str, Iterable[Image], list[_Track]]  # with its name and its group


class CachedClip(NamedTuple):
    name: str
    group: str
    frames: list[Planes]
    ground_truth: Boxes
    is_valid_start: NDArray[np.bool_]  # a tracker that starts on an occluder learns that


def read_archive_videos(path: Path) -> Iterator[_Video]:
    """The single-target clips of an archive that `preparation` wrote."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as directory:
        for name in archive.namelist()[::2]:
            annotations = json.loads(archive.read(f"{Path(name).stem}.json"))
            if (boxes := np.array(annotations["boxes"])).shape[1] == 1:
                frames = read_frames(Path(archive.extract(name, directory)))
                track = 0, boxes[:, 0], np.ones(len(boxes), bool)
                yield Path(name).stem, annotations["group"], frames, [track]


def read_mot_video(directory: Path) -> _Video:
    """A MOTChallenge sequence's pedestrians, which are absent while they are occluded."""
    rows = np.loadtxt(directory / "gt.txt", delimiter=",")
    rows = rows[(rows[:, 6] != 0) & (rows[:, 7] == 1)]
    tracks = []
    for track_id in np.unique(rows[:, 1]):
        track = rows[rows[:, 1] == track_id]
        track = track[np.cumsum(abs(track[:, 8]) > _MIN_START_VISIBILITY) > 0][:_MAX_TRACK_LENGTH]
        if len(track) >= _MIN_TRACK_LENGTH and (np.diff(track[:, 0]) == 1).all():
            visibility = abs(track[:, 8])
            boxes = np.where(visibility[:, None] > _MAX_ABSENT_VISIBILITY, track[:, 2:6], np.nan)
            tracks.append((int(track[0, 0]) - 1, boxes, visibility > _MIN_START_VISIBILITY))
    return directory.name, "mot", read_frames(directory / "video.mp4"), tracks


def load_clips(cache_path: Path, videos: Iterable[_Video]) -> list[CachedClip]:
    """Decodes `videos` into `cache_path`, unless an earlier call has."""
    index_path = cache_path.with_suffix(".index")
    if not index_path.exists():
        index = []
        with cache_path.open("wb") as file:
            for name, group, frames, tracks in videos:
                start = file.tell()
                for frame in frames:
                    file.write((image := cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420)).data)
                index.append((name, group, start, file.tell(), image.shape, tracks))
        index_path.write_bytes(pickle.dumps(index))
    pixels, clips = np.asarray(np.memmap(cache_path, mode="r")), []
    for name, group, start, end, shape, tracks in pickle.loads(index_path.read_bytes()):
        planes = [get_planes(image, "i420") for image in pixels[start:end].reshape(-1, *shape)]
        for first, boxes, is_unoccluded in tracks:
            areas = boxes[:, 2] * boxes[:, 3]
            is_valid_start = is_unoccluded & (areas > _MIN_START_AREA_RATIO * np.nanmedian(areas))
            clips.append(
                CachedClip(name, group, planes[first : first + len(boxes)], boxes, is_valid_start)
            )
    return clips


def convert_to_bgr(planes: Planes) -> Image:
    image = np.concatenate([plane.ravel() for plane in planes]).reshape(-1, planes[0].shape[1])
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_YUV2BGR_I420))


def flip_clip(clip: CachedClip, variant: int) -> CachedClip:
    """The bits of `variant` flip x, flip y and swap the chroma planes, without a copy."""
    ground_truth = clip.ground_truth.copy()
    step_x, step_y, chroma_step = (-1 if variant & bit else 1 for bit in (1, 2, 4))
    for axis, (step, size) in enumerate(
        zip((step_x, step_y), clip.frames[0][0].shape[::-1], strict=True)
    ):
        if step < 0:
            ground_truth[:, axis] = size - ground_truth[:, axis] - ground_truth[:, axis + 2]
    frames = [
        tuple(plane[::step_y, ::step_x] for plane in (luma, *chroma[::chroma_step]))
        for luma, *chroma in clip.frames
    ]
    return clip._replace(frames=frames, ground_truth=ground_truth)


def slice_clip(clip: CachedClip, selection: slice, max_length: int) -> CachedClip | None:
    """The selected frames from the first valid start, or None if there is none."""
    if not clip.is_valid_start[selection][:-1].any():
        return None
    start = int(clip.is_valid_start[selection].argmax())
    part = slice(start, start + max_length)
    return clip._replace(
        frames=clip.frames[selection][part],
        ground_truth=clip.ground_truth[selection][part],
        is_valid_start=clip.is_valid_start[selection][part],
    )
