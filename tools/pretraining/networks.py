"""Trains the locator, the refiner and the point-prompt network, each in a process of its own."""

import multiprocessing
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch

from edgetrack.tracking.weights import QuantisedNetwork
from edgetrack.training import model
from edgetrack.training.dataset import TrainingDataset
from edgetrack.training.fine_tuning import TRACKING_TASKS, export_network
from edgetrack.training.optimisation import Schedule, Task, prepare_to_fork, train_model
from edgetrack.training.quantisation import dequantise_network
from tools.pretraining import archives
from tools.pretraining.point_prompt import PointSampler, compute_point_losses

_LEARNING_RATE = 0.008
_CONTINUED_LEARNING_RATE = 0.0012  # from a weights file, which has no batch normalisation


class Job(NamedTuple):
    architecture: model.Architecture
    task: Task
    cpu_fraction: float  # of the processors, for making samples
    duration_fraction: float  # of the run's steps and time


JOBS = {
    "locator": Job(model.LOCATOR, TRACKING_TASKS["locator"], 0.35, 1),
    "refiner": Job(model.REFINER, TRACKING_TASKS["refiner"], 0.4, 1),
    "point_prompt": Job(model.LOCATOR, Task(PointSampler, compute_point_losses), 0.12, 0.15),
}


def _train_network(
    job: Job,
    initial: QuantisedNetwork | None,
    datasets: tuple[TrainingDataset, TrainingDataset],
    step_count: int,
    seconds: float,
    output_path: Path,
) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    batch_size, buffer_size = (192, 120_000) if torch.cuda.is_available() else (16, 6000)
    schedule = Schedule(
        _CONTINUED_LEARNING_RATE if initial else _LEARNING_RATE,
        max(round(step_count * job.duration_fraction), 1),
        seconds * job.duration_fraction,
        batch_size,
        max(round(job.cpu_fraction * (os.cpu_count() or 1)), 1),
        round(buffer_size * job.duration_fraction),
    )
    network = dequantise_network(initial) if initial else model.SiameseNetwork(job.architecture)
    train_model(network, job.task, *datasets, schedule, output_path.with_suffix(".pt"))
    output_path.write_bytes(pickle.dumps(export_network(network, job.task, datasets[0])))


def train_networks(
    initial: Mapping[str, QuantisedNetwork],
    archive_directory: Path,
    step_count: int,
    seconds: float,
    checkpoint_directory: Path,
) -> dict[str, QuantisedNetwork]:
    """Each of `JOBS`, resumed or loaded from `checkpoint_directory` where it can be.

    Those in `initial` start from those weights, and the others from random ones.
    """
    paths = {name: checkpoint_directory / f"{name}.quantised" for name in JOBS}
    if pending := [name for name, path in paths.items() if not path.exists()]:
        datasets = archives.load_datasets(archive_directory)
        prepare_to_fork()
        processes = [
            multiprocessing.get_context("fork").Process(
                target=_train_network,
                args=(JOBS[name], initial.get(name), datasets, step_count, seconds, paths[name]),
            )
            for name in pending
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        if any(process.exitcode for process in processes):
            raise SystemExit("The training of a network failed.")
    return {name: pickle.loads(path.read_bytes()) for name, path in paths.items()}
