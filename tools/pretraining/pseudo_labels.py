"""Labels UCF11 clips with a teacher tracker. UCF11's own boxes only prompt and check it."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from edgetrack.evaluation.sot_metrics import compute_ious
from edgetrack.training.dataset import Image, read_frames

# UCF11's boxes are loose. Restarting the teacher from its own box on these frames tightens it.
_RESTART_FRAME_COUNT = 4
_MIN_SCORE = 0.45
_MIN_IOU = 0.25  # with UCF11's box


class Teacher(Protocol):
    score: float  # confidence in the last box, from 0 to 1

    def init(self, frame: Image, box: Sequence[float]) -> None: ...

    def update(self, frame: Image) -> tuple[bool, Sequence[float]]: ...


def find_clips(directory: Path) -> Iterator[tuple[Path, Path]]:
    """The video and the ViPER annotation of each annotated clip under `UCF11_updated_mpg`."""
    for annotation_path in sorted(directory.glob("*/Annotation/*.xgtf")):
        name = annotation_path.stem
        video_path = annotation_path.parent.parent / name.rpartition("_")[0] / f"{name}.mpg"
        if video_path.exists():
            yield video_path, annotation_path


def read_viper_boxes(path: Path) -> dict[int, list[float]]:
    """The first object's box (x, y, w, h) by zero-based frame index."""
    boxes: dict[int, list[float]] = {}
    try:
        document = ElementTree.parse(path)
    except ElementTree.ParseError:  # some of the published files are corrupt
        return boxes
    for element in document.iterfind(".//{*}object[1]//{*}bbox"):
        first, last = map(int, element.attrib["framespan"].split(":"))
        box = [float(element.attrib[key]) for key in ("x", "y", "width", "height")]
        boxes |= dict.fromkeys(range(first - 1, last), box)
    return boxes


def label_clip(
    teacher: Teacher, video_path: Path, annotation_path: Path, stride: int, max_frame_count: int
) -> tuple[list[Image], NDArray[np.float64]]:
    """Every `stride`-th frame and the teacher's box in it, up to the first unreliable box."""
    loose_boxes = read_viper_boxes(annotation_path)
    numbered = itertools.islice(
        enumerate(read_frames(video_path)), min(loose_boxes, default=0), None, stride
    )
    frames: list[Image] = []
    boxes = []
    for step, (index, frame) in enumerate(numbered):
        if index not in loose_boxes or len(frames) == max_frame_count:
            break
        if step == 0:
            teacher.init(frame, loose_boxes[index])
        _, box = teacher.update(frame)
        iou = compute_ious(np.array([box]), np.array([loose_boxes[index]]))[0]
        if teacher.score < _MIN_SCORE or iou < _MIN_IOU:
            break
        if step < _RESTART_FRAME_COUNT:
            teacher.init(frame, box)
        else:
            frames.append(frame)
            boxes.append(box)
    return frames, np.array(boxes)
