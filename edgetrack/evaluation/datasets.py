"""Finds the sequences under a directory, in the layouts of the public benchmarks."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from edgetrack.evaluation.groundtruth import DatasetError, read_boxes, read_lines
from edgetrack.evaluation.mot_annotations import read_annotations
from edgetrack.evaluation.mot_dataset import MotSequence, find_mot_file, load_mot_sequence
from edgetrack.evaluation.sequence import Sequence, count_frames
from edgetrack.sources.image_sequence import list_image_paths

_VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}
_ANNOTATION_SUFFIXES = {".txt", ".csv"}
_IMAGE_DIRECTORY_NAMES = ("img", "img1", "color", "imgs", "images")
_GROUND_TRUTH_STEM = re.compile(r"ground_?truth(?:_rect)?(?P<target>\.\d+)?", re.IGNORECASE)
# GOT-10k's, and LaSOT's two.
_ABSENCE_FILES = ("absence.label", "full_occlusion.txt", "out_of_view.txt")
# OTB annotates only these frames, counted from 1, of these sequences.
_OTB_RANGES = {
    "david": (300, 770),
    "diving": (1, 215),
    "football1": (1, 74),
    "freeman3": (1, 460),
    "freeman4": (1, 283),
}
_UAV_RANGE = re.compile(r"'name',\s*'(\w+)'.*?'startFrame',\s*(\d+),\s*'endFrame',\s*(\d+)")


@dataclass(frozen=True)
class _SequenceInfo:
    """A sequence that has been found but not yet read."""

    group: str
    name: str
    ground_truth_path: Path
    frame_source: Path  # a video, or a directory with images or a video
    frame_ranges: Iterable[tuple[int, int]] = ()  # annotated frames: first and last, from 1


def find_sequences(root: Path, patterns: Iterable[str] = ()) -> list[Sequence]:
    """Returns the sequences under `root` whose `name` or `group/name` matches a glob pattern.

    With no `patterns`, all match. One DatasetError lists every invalid sequence.
    """
    infos = list(_scan_sequences(Path(os.path.abspath(root)), set()))  # noqa: PTH100 (keeps symlink names)
    if not infos:
        raise DatasetError(
            f"no sequence under {root}: expected a directory with groundtruth.txt or "
            "groundtruth_rect.txt, a video beside a .txt of its name, UAV123's anno and data_seq, "
            "or MOTChallenge's gt/gt.txt"
        )
    sequences, errors = [], []
    for info in _filter_by_patterns(infos, patterns, root):
        try:
            sequences.append(_load_sequence(info))
        except DatasetError as error:
            errors.append(str(error))
    if errors:
        raise DatasetError("\n".join(errors))
    return sequences


def find_mot_sequences(
    root: Path, patterns: Iterable[str] = (), class_name: str | None = None
) -> list[MotSequence]:
    """Returns the MOTChallenge sequences, or none if `root` also has a single-object sequence.

    `patterns` are as for `find_sequences`. `class_name` is the class to score, by name or number;
    the default is people.
    """
    root = Path(os.path.abspath(root))  # noqa: PTH100 (keeps symlink names)
    if any(_scan_sequences(root, set())):
        return []
    sequences = []
    for info in _filter_by_patterns(list(_scan_mot_sequences(root, set())), patterns, root):
        annotations = read_annotations(info.ground_truth_path, class_name, info.name)
        frame_source = _find_frame_source(info.frame_source, annotations.frame_count)
        sequences.append(load_mot_sequence(info.frame_source, annotations, frame_source))
    return sequences


def _scan_mot_sequences(directory: Path, visited: set[Path]) -> Iterator[_SequenceInfo]:
    if ground_truth_path := find_mot_file(directory, "gt"):
        yield _SequenceInfo(directory.parent.name, directory.name, ground_truth_path, directory)
    elif directory.resolve() not in visited:
        visited.add(directory.resolve())
        for child in _list_directory(directory)[0]:
            yield from _scan_mot_sequences(child, visited)


def _filter_by_patterns(
    infos: list[_SequenceInfo], patterns: Iterable[str], root: Path
) -> list[_SequenceInfo]:
    if not (infos and (patterns := list(patterns))):
        return infos
    for pattern in patterns:
        if not any(_matches_pattern(info, pattern) for info in infos):
            raise DatasetError(f"no sequence under {root} matches {pattern!r}")
    return [info for info in infos if any(_matches_pattern(info, pattern) for pattern in patterns)]


def _matches_pattern(info: _SequenceInfo, pattern: str) -> bool:
    names = info.name, f"{info.group}/{info.name}"
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names)


def _list_directory(directory: Path) -> tuple[list[Path], list[Path]]:
    """Returns subdirectories and files, excluding hidden entries and archive metadata."""
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise DatasetError(f"cannot read {directory}: {error.strerror}") from None
    entries = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    return (
        [Path(entry) for entry in entries if entry.is_dir()],
        [Path(entry) for entry in entries if entry.is_file()],
    )


def _filter_by_suffix(files: list[Path], suffixes: set[str]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _scan_sequences(directory: Path, visited: set[Path]) -> Iterator[_SequenceInfo]:
    if directory.resolve() in visited:
        return
    visited.add(directory.resolve())
    if (directory / "anno").is_dir() and (directory / "data_seq").is_dir():
        yield from _scan_uav123(directory)
        return
    subdirectories, files = _list_directory(directory)
    annotation_paths = _filter_by_suffix(files, _ANNOTATION_SUFFIXES)
    ground_truth_matches = [
        (annotation_path, match)
        for annotation_path in annotation_paths
        if (match := _GROUND_TRUTH_STEM.fullmatch(annotation_path.stem))
    ]
    for annotation_path, match in ground_truth_matches:
        # OTB numbers the targets of one clip, and leaves Human4's first file empty.
        if not match["target"] or any(map(str.strip, read_lines(annotation_path))):
            frame_ranges = (
                [_OTB_RANGES[key]] if (key := directory.name.lower()) in _OTB_RANGES else []
            )
            name = directory.name + (match["target"] or "")
            yield _SequenceInfo(
                directory.parent.name, name, annotation_path, directory, frame_ranges
            )
    if not ground_truth_matches:
        by_stem = {
            annotation_path.stem.lower(): annotation_path for annotation_path in annotation_paths
        }
        for video in _filter_by_suffix(files, _VIDEO_SUFFIXES):
            if video.stem.lower() in by_stem:
                yield _SequenceInfo(directory.name, video.stem, by_stem[video.stem.lower()], video)
        for child in subdirectories:
            yield from _scan_sequences(child, visited)


def _scan_uav123(root: Path) -> Iterator[_SequenceInfo]:
    """Long recordings are split into name_1, name_2 and so on, at the frames in configSeqs.m."""
    config_path = root / "configSeqs.m"
    segments = (
        _UAV_RANGE.findall("\n".join(read_lines(config_path))) if config_path.exists() else []
    )
    recordings = {path.name: path for path in (root / "data_seq").glob("*/*")}
    for annotation_path in sorted((root / "anno").glob("*/[!.]*.txt")):
        recording = re.sub(r"_\d+$", "", annotation_path.stem)
        frame_source = recordings.get(
            recording, root / "data_seq" / annotation_path.parent.name / recording
        )
        frame_ranges = [
            (int(first), int(last))
            for name, first, last in segments
            if name == annotation_path.stem
        ]
        yield _SequenceInfo(
            annotation_path.parent.name,
            annotation_path.stem,
            annotation_path,
            frame_source,
            frame_ranges,
        )


def _find_frame_source(path: Path, box_count: int) -> Path | list[Path]:
    """Returns the video or the images at `path`, which is a video file or a sequence directory."""
    if path.is_file():
        return path
    subdirectories, files = _list_directory(path)
    for directory in subdirectories:
        if directory.name.lower() in _IMAGE_DIRECTORY_NAMES:
            return list_image_paths(directory)
    images, videos = list_image_paths(path), _filter_by_suffix(files, _VIDEO_SUFFIXES)
    if len(images) == box_count or not videos:
        return images
    videos = [video for video in videos if video.stem.lower() == "video"] or videos
    if len(videos) > 1:
        raise DatasetError(f"{path} contains {len(videos)} videos: name the annotated one `video`")
    return videos[0]


def _load_sequence(info: _SequenceInfo) -> Sequence:
    ground_truth = read_boxes(info.ground_truth_path)
    for absence_path in filter(Path.exists, map(info.ground_truth_path.with_name, _ABSENCE_FILES)):
        flags = re.findall(r"[^\s,]+", "\n".join(read_lines(absence_path)))
        if invalid_flags := set(flags) - {"0", "1"}:
            raise DatasetError(
                f"{absence_path} contains {min(invalid_flags)[:40]!r}, but a flag is 0 or 1"
            )
        if len(flags) != len(ground_truth):
            raise DatasetError(
                f"{absence_path} has {len(flags)} flags, but there are {len(ground_truth)} boxes"
            )
        ground_truth[[flag == "1" for flag in flags]] = np.nan
    visible_indices = np.flatnonzero(np.isfinite(ground_truth[:, 0]))
    if not len(visible_indices):
        raise DatasetError(f"{info.ground_truth_path} contains no box")

    frame_source = _find_frame_source(info.frame_source, len(ground_truth))
    frame_count = count_frames(frame_source, len(ground_truth))
    for first, last in [(1, frame_count), *info.frame_ranges]:
        if last - first + 1 == len(ground_truth) and last <= frame_count:
            start = int(visible_indices[0])
            return Sequence(
                info.group, info.name, frame_source, first - 1 + start, ground_truth[start:]
            )
    raise DatasetError(
        f"{info.frame_source} has {frame_count} frames, "
        f"but {info.ground_truth_path} has {len(ground_truth)} boxes"
    )
