"""Fine-tunes a tracking model's networks on annotated video."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from edgetrack.evaluation.groundtruth import DatasetError
from edgetrack.evaluation.sequence import Sequence
from edgetrack.tracking.weights import Model, QuantisedNetwork
from edgetrack.training import losses
from edgetrack.training.dataset import Track, TrainingDataset, compute_video_weight, crop_video
from edgetrack.training.model import SiameseNetwork
from edgetrack.training.optimisation import Schedule, Task, train_model
from edgetrack.training.quantisation import dequantise_network, quantise_network
from edgetrack.training.samples import LocatorSampler, RefinerSampler

_LEARNING_RATE = 0.001
_BATCH_SIZE = 16
_BUFFER_SIZE = 3000
_BACKGROUNDS_PER_VIDEO = 12
_CALIBRATION_GROUP_COUNT = 96
# For each network of a tracking model, in order.
TRACKING_TASKS = {
    "locator": Task(LocatorSampler, losses.compute_locator_losses),
    "refiner": Task(RefinerSampler, losses.compute_refiner_losses),
}


def load_dataset(sequences: Iterable[Sequence]) -> TrainingDataset:
    """Raises DatasetError for video that cannot be trained on."""
    dataset = TrainingDataset()
    for sequence in sequences:
        boxes = sequence.ground_truth[:, None]
        tracks, backgrounds = crop_video(sequence.read_frames(), boxes, _BACKGROUNDS_PER_VIDEO)
        if backgrounds[0].dtype != np.uint8:
            raise DatasetError(f"{sequence} has 16-bit frames: training needs 8-bit ones")
        dataset.backgrounds += backgrounds
        dataset.tracks += [
            Track(crops, str(sequence), sequence.group, compute_video_weight(len(crops)))
            for crops in tracks
        ]
    if not dataset.tracks:
        raise DatasetError("no box is inside its frame and at least 2 pixels a side")
    return dataset


def export_network(
    network: SiameseNetwork, task: Task, dataset: TrainingDataset
) -> QuantisedNetwork:
    """Quantises `network`, calibrated on samples of `dataset`."""
    batch = task.sampler_type(dataset, 0).sample_batch(_CALIBRATION_GROUP_COUNT)
    return quantise_network(network, partial(task.compute_losses, network, *batch))


def fine_tune_model(
    model: Model,
    training: TrainingDataset,
    validation: TrainingDataset,
    step_count: int,
    checkpoint_directory: Path,
) -> Model:
    """The classifier and the hyperparameters stay: a few videos cannot fit them."""
    schedule = Schedule(_LEARNING_RATE, step_count, math.inf, _BATCH_SIZE, 1, _BUFFER_SIZE)
    networks = []
    for quantised, (name, task) in zip(model.networks, TRACKING_TASKS.items(), strict=False):
        network, checkpoint_path = (
            dequantise_network(quantised),
            checkpoint_directory / f"{name}.pt",
        )
        train_model(network, task, training, validation, schedule, checkpoint_path)
        networks.append(export_network(network, task, training))
    return model._replace(networks=networks)
