"""Loads the archives that `preparation` writes into a `TrainingDataset`."""

import json
import os
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgetrack.training.compositing import trim_transparent_border
from edgetrack.training.dataset import (
    MAX_TARGET_SIZE,
    Image,
    TargetCrop,
    Track,
    TrainingDataset,
    compute_video_weight,
    crop_target,
    crop_video,
    read_frames,
    scale_image,
)
from edgetrack.training.sample_sources import SKY_LABEL

# Each archive's fraction of the annotated samples.
TRAINING_ARCHIVES = {
    "videos": 0.32,
    "ucf11": 0.15,
    "voc": 0.32,
    "coco": 0.11,
    "visdrone": 0.08,
    "hit-uav": 0.02,
}
VALIDATION_ARCHIVES = {"videos-validation": 1.0}
SEGMENTED_OBJECTS_ARCHIVE = "objects"

# The sky videos have loose boxes and repeated scenes. A MOT video's tracks share one scene.
_GROUP_WEIGHTS = {SKY_LABEL: 0.2, "mot": 0.2}
_LOOSE_BOX_WEIGHT = 0.3
_MIN_SEGMENTED_SIZE = 44  # pixels
_MIN_SEGMENTED_FILL = 0.25  # of its box; less is mostly an occluded object


def _load_clip(content: bytes, annotations: dict[str, Any]) -> TrainingDataset:
    group, source = annotations["group"], annotations["source"]
    is_pseudo_labelled = group.startswith("ucf11")
    with tempfile.NamedTemporaryFile(suffix=".mp4") as file:
        file.write(content)
        file.flush()
        background_count = 2 if is_pseudo_labelled or group == SKY_LABEL else 12
        boxes = np.array(annotations["boxes"])
        tracks, backgrounds = crop_video(read_frames(Path(file.name)), boxes, background_count)
    box_weight = _LOOSE_BOX_WEIGHT if is_pseudo_labelled else 1
    return TrainingDataset(
        [
            Track(
                crops,
                f"{source}/{index}",
                group,
                _GROUP_WEIGHTS.get(group, 1) * compute_video_weight(len(crops)),
                box_weight,
            )
            for index, crops in enumerate(tracks)
        ],
        backgrounds,
    )


def _segment_object(image: Image, instance: dict[str, Any]) -> Image | None:
    w, h = instance["box"][2:]
    if not instance["polygons"] or w * h < _MIN_SEGMENTED_SIZE**2:
        return None
    alpha = np.zeros(image.shape[:2], np.uint8)
    for polygon in instance["polygons"]:
        points = np.round((np.array(polygon) - 0.5) * 8).astype(np.int32)
        cv2.fillPoly(alpha, [points], 255, shift=3)
    alpha = np.asarray(cv2.blur(cv2.erode(alpha, np.ones((2, 2))), (2, 2), anchor=(0, 0)))
    if alpha.sum() < 255 * _MIN_SEGMENTED_FILL * w * h:
        return None
    scale = min(MAX_TARGET_SIZE / (w * h) ** 0.5, 1)
    return scale_image(trim_transparent_border(np.dstack([image, alpha])), scale)


def _load_image(name: str, content: bytes, annotations: dict[str, Any]) -> TrainingDataset:
    image = np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))
    dataset = TrainingDataset(backgrounds=[image] if min(image.shape[:2]) > 160 else [])
    for index, instance in enumerate(annotations["instances"]):
        x, y, w, h = instance["box"]
        size = (w * h) ** 0.5
        crop = TargetCrop(image, x + w / 2, y + h / 2, w, h)
        if size > 1.3 * MAX_TARGET_SIZE:
            crop = crop_target(image, instance["box"])
        # Small objects are more numerous, and teach less about outlines.
        weight = min(size / MAX_TARGET_SIZE, 1) / len(annotations["instances"]) ** 0.3
        dataset.tracks.append(Track([crop], f"{name}/{index}", instance["label"], weight))
        if (segmented := _segment_object(image, instance)) is not None:
            dataset.segmented_objects.setdefault(instance["label"], []).append(segmented)
    return dataset


def _load_entries(path: Path) -> Iterator[TrainingDataset]:
    with zipfile.ZipFile(path) as archive, ThreadPoolExecutor(os.cpu_count()) as pool:

        def load_entry(name: str) -> TrainingDataset:
            content = archive.read(name)
            annotations = json.loads(archive.read(f"{Path(name).stem}.json"))
            if name.endswith(".mp4"):
                return _load_clip(content, annotations)
            return _load_image(name, content, annotations)

        yield from pool.map(load_entry, [n for n in archive.namelist() if not n.endswith(".json")])


def load_archives(directory: Path, fractions: Mapping[str, float]) -> TrainingDataset:
    """The named archives, with sampling weights that give each its fraction of the samples."""
    dataset = TrainingDataset()
    for name, fraction in fractions.items():
        tracks = []
        for entry in _load_entries(directory / f"{name}.zip"):
            tracks += entry.tracks
            dataset.backgrounds += entry.backgrounds
            for label, images in entry.segmented_objects.items():
                dataset.segmented_objects.setdefault(label, []).extend(images)
        label_counts = Counter(track.label for track in tracks)
        for track in tracks:
            if len(track.crops) == 1:  # or people would be nearly half of the still images
                track.sampling_weight /= label_counts[track.label] ** 0.25
        scale = fraction / sum(track.sampling_weight for track in tracks)
        for track in tracks:
            track.sampling_weight *= scale
        dataset.tracks += tracks
        print(f"{name}: {len(tracks)} tracks, {sum(len(t.crops) for t in tracks)} boxes")
    return dataset


def add_segmented_objects(dataset: TrainingDataset, path: Path) -> None:
    """From a zip of images with an alpha channel, in a directory for each class."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            image = cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_UNCHANGED)
            if image is not None and image.shape[2:] == (4,):
                label = str(Path(name).parent)
                dataset.segmented_objects.setdefault(label, []).append(np.asarray(image))


def load_datasets(directory: Path) -> tuple[TrainingDataset, TrainingDataset]:
    """The training set and the validation set."""
    training = load_archives(directory, TRAINING_ARCHIVES)
    add_segmented_objects(training, directory / f"{SEGMENTED_OBJECTS_ARCHIVE}.zip")
    return training, load_archives(directory, VALIDATION_ARCHIVES)
