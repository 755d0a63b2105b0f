"""Multi-object sequences in MOTChallenge's directory layout."""

import configparser
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from edgetrack.evaluation.groundtruth import DatasetError, read_lines
from edgetrack.evaluation.mot_annotations import Annotations, Detections, read_detections
from edgetrack.evaluation.sequence import Sequence, count_frames, read_frame_rate
from edgetrack.sources.frame import DEFAULT_FRAME_RATE

_MAX_FRAME_RATE = 1000


@dataclass(frozen=True, eq=False)
class MotSequence:
    video: Sequence  # supplies the name and the frames; its ground_truth is all NaN
    frame_rate: float
    annotations: Annotations
    detections_path: Path | None

    @cached_property
    def detections(self) -> Detections:
        """The contents of det.txt. Raises DatasetError if it is missing or invalid."""
        if self.detections_path is None:
            raise DatasetError(
                f"{self.video} has no det/det.txt or det.txt: add one, or use --detector oracle"
            )
        detections = read_detections(self.detections_path)
        frame_count = len(self.video.ground_truth)
        if (last_frame := int(detections.frame_indices.max(initial=0)) + 1) > frame_count:
            raise DatasetError(
                f"{self.video} has {frame_count} frames, "
                f"but {self.detections_path} has boxes for frame {last_frame}"
            )
        return detections


def find_mot_file(directory: Path, stem: str) -> Path | None:
    """Returns `directory`/STEM/STEM.txt or `directory`/STEM.txt, whichever exists."""
    candidates = directory / stem / f"{stem}.txt", directory / f"{stem}.txt"
    return next(filter(Path.is_file, candidates), None)


def load_mot_sequence(
    directory: Path, annotations: Annotations, frame_source: Path | list[Path]
) -> MotSequence:
    """Raises DatasetError if `frame_source`, a video or images, is shorter than `annotations`."""
    frame_count = count_frames(frame_source, annotations.frame_count)
    if frame_count < annotations.frame_count:
        raise DatasetError(
            f"{directory} has {frame_count} frames, but boxes for frame {annotations.frame_count}"
        )
    no_boxes = np.full((frame_count, 4), np.nan)
    return MotSequence(
        Sequence(directory.parent.name, directory.name, frame_source, 0, no_boxes),
        _read_sequence_frame_rate(directory, frame_source),
        annotations,
        find_mot_file(directory, "det"),
    )


def _read_sequence_frame_rate(directory: Path, frame_source: Path | list[Path]) -> float:
    if not (path := directory / "seqinfo.ini").exists():
        return (
            read_frame_rate(frame_source) if isinstance(frame_source, Path) else DEFAULT_FRAME_RATE
        )
    parser = configparser.ConfigParser()
    try:
        parser.read_string("\n".join(read_lines(path)))
        if 0 < (frame_rate := parser.getfloat("Sequence", "frameRate")) <= _MAX_FRAME_RATE:
            return frame_rate
    except (configparser.Error, ValueError):
        pass
    raise DatasetError(f"{path} needs a frameRate of up to {_MAX_FRAME_RATE}, under [Sequence]")
