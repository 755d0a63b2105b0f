"""`edgetrack train` and `make train`, for a few steps on a few clips."""

import json
import os
import subprocess
import sys
import zipfile

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from edgetrack import Tracker
from edgetrack.evaluation.datasets import find_sequences
from edgetrack.settings import FusionSettings
from edgetrack.tracking import weights
from tools.ablation import perturbations, robustness
from tools.paths import CHECKOUT
from tools.pretraining.splits import (
    MOT_CALIBRATION_NAMES,
    MOT_TRAINING_NAMES,
    VALIDATION_NAMES,
    split_sequences,
)


def run_module(*arguments, **environment):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(
        command, cwd=CHECKOUT, env=os.environ | environment, capture_output=True, text=True
    )


def create_links(directory, targets):
    for link, target in targets.items():
        (directory / link).parent.mkdir(parents=True, exist_ok=True)
        (directory / link).symlink_to(target)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def write_public_datasets(directory, clip):
    """One image or clip in each data set's official layout."""
    x, y, w, h = map(int, clip.ground_truth[0])
    jpeg = cv2.imencode(".jpg", clip.frames[0])[1].tobytes()
    corners = f"<xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
    xml = f"<annotation><object><name>dog</name><bndbox>{corners}</bndbox></object></annotation>"
    for name in ("VOCdevkit/VOC2012", "HIT-UAV/normal_xml"):
        write_file(directory / name / "JPEGImages/a.jpg", jpeg)
        write_file(directory / name / "Annotations/a.xml", xml)
    mask = np.zeros(clip.frames[0].shape[:2], np.uint8)
    mask[y : y + h, x : x + w] = 1
    (directory / "VOCdevkit/VOC2012/SegmentationObject").mkdir()
    Image.fromarray(mask).save(directory / "VOCdevkit/VOC2012/SegmentationObject/a.png")
    write_file(directory / "VisDrone2019-DET-train/images/a.jpg", jpeg)
    write_file(directory / "VisDrone2019-DET-train/annotations/a.txt", f"{x},{y},{w},{h},1,4,0,0\n")
    write_file(directory / "coco/val2017/a.jpg", jpeg)
    annotation = {"image_id": 1, "category_id": 1, "iscrowd": 0, "bbox": [x, y, w, h]}
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "dog"}],
        "annotations": [annotation | {"segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]]}],
    }
    write_file(directory / "coco/annotations/instances_val2017.json", json.dumps(coco))
    boxes = "".join(
        f'<bbox framespan="{n}:{n}" x="{x}" y="{y}" width="{w}" height="{h}"/>'
        for n, (x, y, w, h) in enumerate(clip.ground_truth, 1)
    )
    for group, frame_count in ("v_dog_01", len(clip.frames)), ("v_dog_22", 24):
        action = directory / "UCF11_updated_mpg/walking"
        write_file(
            action / f"Annotation/{group}_01.xgtf", f"<viper><object>{boxes}</object></viper>"
        )
        (action / group).mkdir()
        with av.open(action / f"{group}/{group}_01.mpg", "w") as container:
            stream = container.add_stream("mpeg1video", 30, bit_rate=4_000_000)
            stream.codec_context.height, stream.codec_context.width = clip.frames[0].shape[:2]
            for frame in clip.frames[:frame_count]:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
            container.mux(stream.encode())


def test_splits_keep_test_sequences_out_of_training_and_validation(data_directory):
    splits = split_sequences(data_directory)
    names = {split: {sequence.name for sequence in splits[split]} for split in splits}
    assert len(names["test"]) == 40 and names["validation"] == VALIDATION_NAMES
    assert not names["test"] & (names["training"] | names["validation"])


def test_pretraining_reads_every_layout_and_writes_both_models(data_directory, tmp_path):
    data, public, output = tmp_path / "data", tmp_path / "public", tmp_path / "out"
    links = {
        "sequences/davis/rollerblade": "more/davis/rollerblade",
        "more/davis/libby": "more/davis/libby",
        "lightfc.py": "lightfc.py",
        **{
            f"crowds/{name}": "crowds/mot15_TUD-Campus"
            for name in MOT_TRAINING_NAMES + MOT_CALIBRATION_NAMES
        },
    }
    create_links(data, {link: data_directory / target for link, target in links.items()})
    (data / "test.txt").touch()
    with (
        zipfile.ZipFile(data_directory / "objects.zip") as source,
        zipfile.ZipFile(data / "objects.zip", "w") as subset,
    ):
        for name in source.namelist()[:20]:
            subset.writestr(name, source.read(name))
    [sequence] = find_sequences(data_directory / "more/davis/bear")
    write_public_datasets(public, perturbations.load_clip(sequence, 55))
    options = "--out", output, "--work", tmp_path / "work", "--steps", 2, "--rounds", 0
    process = run_module("tools.pretraining", public, *options, EDGETRACK_DATA=str(data))
    assert process.returncode == 0, process.stderr
    for name in ("voc", "coco", "visdrone", "hit-uav", "ucf11"):
        assert f"{name}: 1 tracks" in process.stdout
    assert Tracker(settings=FusionSettings(weights=output / "tracking.weights")).memory_bytes
    assert weights.load_model(weights.read_model(output / "pointing.weights", "pointing")).network


@pytest.fixture
def dataset_directory(data_directory, tmp_path):
    links = {name: data_directory / "more/davis" / name for name in ("dog", "rollerblade")}
    create_links(tmp_path / "videos", links)
    return tmp_path / "videos"


def test_fine_tuning_writes_working_weights_and_compares_them(dataset_directory, tmp_path):
    path = tmp_path / "mine.weights"
    process = run_module("edgetrack", "train", dataset_directory, "--output", path, "--steps", 2)
    assert process.returncode == 0, process.stderr
    assert "step 2," in process.stdout
    assert "rollerblade" in process.stdout and "mine.weights" in process.stdout.splitlines()[-2]
    clip = perturbations.load_clip(find_sequences(dataset_directory / "dog")[0], 20)
    results = robustness.track_clip(clip, Tracker(settings=FusionSettings(weights=path)))
    assert robustness.compute_on_target_mask(results, clip.ground_truth).all()
    assert results != robustness.track_clip(clip, Tracker())


def test_fine_tuning_never_overwrites_a_file(dataset_directory, tmp_path):
    (path := tmp_path / "mine.weights").write_text("mine")
    process = run_module("edgetrack", "train", dataset_directory, "--output", path)
    assert process.returncode == 2 and "exists" in process.stderr and path.read_text() == "mine"
