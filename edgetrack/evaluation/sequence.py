"""An annotated single-object sequence, and the decoding of its frames."""

import itertools
import multiprocessing
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgetrack.evaluation.groundtruth import Boxes, DatasetError
from edgetrack.sources.image_sequence import read_image
from edgetrack.sources.video import VideoReader
from edgetrack.tracking.pixel_formats import Pixels


@dataclass(frozen=True, eq=False)
class Sequence:
    group: str
    name: str
    frame_source: Path | list[Path]  # a video file, or image files in order
    first_frame: int  # the index in frame_source of the frame that ground_truth[0] annotates
    ground_truth: Boxes  # shape (frames, 4); the target is visible in row 0

    def __str__(self) -> str:
        return f"{self.group}/{self.name}"

    def read_frames(self) -> Iterator[Pixels]:
        """Yields a frame, BGR or 16-bit grey, per row of `ground_truth`. Raises DatasetError."""
        end = self.first_frame + len(self.ground_truth)
        if isinstance(self.frame_source, Path):
            return itertools.islice(_decode_video(self.frame_source, end), self.first_frame, None)
        return map(_read_image_file, self.frame_source[self.first_frame : end])


def select_start_indices(ground_truth: Boxes, start_count: int) -> list[int]:
    """Returns rows of `ground_truth`, shape (frames, 4), evenly spaced over the visible ones.

    The first is the first visible row. There are `start_count` of them, or one per visible row if
    that is fewer.
    """
    visible_indices = np.flatnonzero(np.isfinite(ground_truth[:, 0]))
    positions = np.arange(start_count) * len(visible_indices) // start_count
    return [int(index) for index in np.unique(visible_indices[positions])]


def count_frames(frame_source: Path | list[Path], expected_count: int) -> int:
    """A container's frame count is an estimate: unless it is `expected_count`, all are decoded."""
    if not isinstance(frame_source, Path):
        return len(frame_source)
    with _open_video(frame_source, bgr=False) as reader:
        if reader.declared_frame_count == expected_count:
            return expected_count
        return sum(1 for _ in _read_contiguous_frames(reader))


def read_frame_rate(video_path: Path) -> float:
    """Returns the video's frames per second."""
    with _open_video(video_path, bgr=False) as reader, suppress(EOFError):
        if frame := reader.read():
            return frame.frame_rate
    raise DatasetError(f"{video_path} has no frame")


@contextmanager
def _open_video(video_path: Path, *, bgr: bool) -> Iterator[VideoReader]:
    # Worker processes already occupy every core.
    thread_count = None if multiprocessing.parent_process() is None else 1
    try:
        with closing(VideoReader(video_path, bgr=bgr, threads=thread_count)) as reader:
            yield reader
    except (OSError, ValueError) as error:
        raise DatasetError(str(error)) from None


def _read_contiguous_frames(reader: VideoReader) -> Iterator[Pixels]:
    """Stops yielding at a lost frame, but reads on to the error that lists every lost frame."""
    is_contiguous = True
    with suppress(EOFError):
        while frame := reader.read():
            if is_contiguous := is_contiguous and not frame.skipped_frame_count:
                yield np.ascontiguousarray(frame.planes[0])


def _decode_video(video_path: Path, frame_count: int) -> Iterator[Pixels]:
    with _open_video(video_path, bgr=True) as reader:
        frames = _read_contiguous_frames(reader)
        for index in range(frame_count):
            if (frame := next(frames, None)) is None:
                raise DatasetError(
                    f"{video_path} ends after {index} frames, but has boxes for {frame_count}"
                )
            yield frame


def _read_image_file(path: Path) -> Pixels:
    try:
        return read_image(path)
    except (OSError, ValueError) as error:
        raise DatasetError(str(error)) from None
