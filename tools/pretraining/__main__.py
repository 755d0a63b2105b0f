"""Train the shipped weights. EDGETRACK_DATA names the annotated videos.

Each stage keeps its progress in the checkpoint directory, so a run that is stopped resumes.
"""

import importlib
import itertools
import math
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import cv2

from edgetrack.evaluation.sequence import Sequence
from edgetrack.tracking import weights
from edgetrack.tracking.weights import POINT_PROMPT, TRACKING, Model, QuantisedNetwork
from tools.paths import CACHE, get_data_directory
from tools.pretraining import clips, image_datasets, preparation
from tools.pretraining.classifier import create_initial_classifier
from tools.pretraining.hyperparameters import INITIAL_VALUES
from tools.pretraining.networks import JOBS, train_networks
from tools.pretraining.preparation import Entry, encode_images, write_archive
from tools.pretraining.splits import MOT_CALIBRATION_NAMES, MOT_TRAINING_NAMES, split_sequences
from tools.pretraining.tuning import Tuner

_DIRECTORY_TYPE = click.Path(file_okay=False, path_type=Path)
# Neighbouring images of these sets are near duplicates.
_HIT_UAV_STRIDE, _VISDRONE_STRIDE = 3, 5


def prepare_archives(data_directory: Path, public_directory: Path, directory: Path) -> None:
    def encode_videos(sequences: list[Sequence], mot_names: tuple[str, ...]) -> Iterator[Entry]:
        for sequence in sequences:
            name, frames, boxes = sequence.name, sequence.read_frames(), sequence.ground_truth
            yield preparation.encode_clip(
                name, frames, boxes[:, None], group=sequence.group, source=name
            )
        for name in mot_names:
            yield preparation.encode_mot_sequence(data_directory / "crowds" / name)

    def encode_ucf11(is_validation: bool) -> Iterator[Entry]:
        sys.path.append(str(data_directory))
        teacher = importlib.import_module("lightfc").LightFC()
        path = public_directory / "UCF11_updated_mpg"
        return preparation.encode_ucf11(path, teacher, is_validation=is_validation)

    splits = split_sequences(data_directory)
    hit_uav = image_datasets.read_pascal_voc(public_directory / "HIT-UAV/normal_xml")
    visdrone = image_datasets.read_visdrone(public_directory / "VisDrone2019-DET-train")
    voc = image_datasets.read_pascal_voc(public_directory / "VOCdevkit/VOC2012")
    for name, create_entries in {
        "coco": partial(encode_images, image_datasets.read_coco(public_directory / "coco")),
        "voc": partial(encode_images, voc),
        "hit-uav": partial(encode_images, itertools.islice(hit_uav, 0, None, _HIT_UAV_STRIDE)),
        "visdrone": partial(encode_images, itertools.islice(visdrone, 0, None, _VISDRONE_STRIDE)),
        "videos": partial(encode_videos, splits["training"], MOT_TRAINING_NAMES),
        "videos-validation": partial(encode_videos, splits["validation"], ()),
        "ucf11": partial(encode_ucf11, False),
        "ucf11-validation": partial(encode_ucf11, True),
    }.items():
        write_archive(directory / f"{name}.zip", create_entries)
    shutil.copyfile(data_directory / "objects.zip", directory / "objects.zip")


def read_shipped_networks() -> dict[str, QuantisedNetwork]:
    tracking, point_prompt = (
        weights.read_model(weights.WEIGHTS_DIRECTORY / f"{model_type}.weights", model_type).networks
        for model_type in (TRACKING, POINT_PROMPT)
    )
    return dict(zip(JOBS, [*tracking, *point_prompt], strict=True))


def load_mot_clips(
    data_directory: Path, names: tuple[str, ...], cache_path: Path
) -> list[clips.CachedClip]:
    videos = (clips.read_mot_video(data_directory / "crowds" / name) for name in names)
    return clips.load_clips(cache_path, videos)


def create_tuner(model: Model, data_directory: Path, checkpoint_directory: Path) -> Tuner:
    cache_directory = checkpoint_directory / "clips"
    cache_directory.mkdir(exist_ok=True)
    training, validation, pseudo_labelled = (
        clips.load_clips(
            cache_directory / name,
            clips.read_archive_videos(checkpoint_directory / "datasets" / f"{name}.zip"),
        )
        for name in ("videos", "videos-validation", "ucf11-validation")
    )
    training += load_mot_clips(data_directory, MOT_TRAINING_NAMES, cache_directory / "mot")
    return Tuner(weights.load_model(model), training, validation, pseudo_labelled)


@click.command(help=__doc__)
@click.argument("public_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out",
    "output_directory",
    type=_DIRECTORY_TYPE,
    default=weights.WEIGHTS_DIRECTORY,
    help="For the weights files.  [default: the package]",
)
@click.option(
    "--work",
    "checkpoint_directory",
    type=_DIRECTORY_TYPE,
    default=CACHE / "training",
    help="For the prepared data and the checkpoints.",
)
@click.option(
    "--steps", "step_count", default=60_000, type=click.IntRange(1), help="For each network."
)
@click.option(
    "--minutes",
    default=math.inf,
    type=click.FloatRange(0, min_open=True),
    help="End each network's schedule after this time, if that comes before --steps.",
)
@click.option(
    "--rounds",
    "iteration_count",
    default=1,
    type=click.IntRange(0),
    help="Of tuning the hyperparameters, each followed by two fits of the classifier.",
)
@click.option(
    "--continue",
    "is_continued",
    is_flag=True,
    help="Start from the shipped networks, not from random weights.",
)
def main(
    public_directory: Path,
    is_continued: bool,
    output_directory: Path,
    checkpoint_directory: Path,
    step_count: int,
    minutes: float,
    iteration_count: int,
) -> None:
    cv2.setNumThreads(1)
    data_directory, archive_directory = get_data_directory(), checkpoint_directory / "datasets"
    for directory in (output_directory, archive_directory):
        directory.mkdir(parents=True, exist_ok=True)
    prepare_archives(data_directory, public_directory, archive_directory)
    initial = read_shipped_networks() if is_continued else {}
    networks = train_networks(
        initial, archive_directory, step_count, 60 * minutes, checkpoint_directory
    )
    model = Model(
        TRACKING,
        [networks["locator"], networks["refiner"]],
        INITIAL_VALUES,
        create_initial_classifier(),
    )
    tuner = create_tuner(model, data_directory, checkpoint_directory)
    for iteration in range(iteration_count + 1):
        if iteration:
            tuner.tune_hyperparameters(iteration)
        tuner.refit_classifier(2 * iteration)
        tuner.refit_classifier(2 * iteration + 1)
    cache_path = checkpoint_directory / "clips" / "mot-calibration"
    tuner.calibrate_confidence(load_mot_clips(data_directory, MOT_CALIBRATION_NAMES, cache_path))
    for result in (
        Model(TRACKING, model.networks, *tuner.weights[2:]),
        Model(POINT_PROMPT, [networks["point_prompt"]]),
    ):
        path = output_directory / f"{result.model_type}.weights"
        path.write_bytes(weights.pack_model(result))
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
