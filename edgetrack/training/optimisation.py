"""The training loop. It checkpoints by time, so that a stopped run resumes."""

import gc
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from tqdm import tqdm

from edgetrack.training.dataset import TrainingDataset
from edgetrack.training.muon import Muon
from edgetrack.training.samples import Sampler

LossFunction = Callable[..., dict[str, Tensor]]

CHECKPOINT_INTERVAL_SECONDS = 60
_WARM_UP_STEPS = 200
_DECAY_FRACTION = 0.7  # the last part of a run, in which the learning rate falls to 0
_VALIDATION_BATCH_COUNT = 8
_EMA_INTERVAL = 10  # steps
_GROUPS_PER_TRANSFER = 16
_MIN_REUSE_COUNT = 3  # of a sample; making them faster would take a CPU from the optimiser
_INITIAL_TRANSFER_COUNT = 8


class Task(NamedTuple):
    """What a network learns."""

    sampler_type: type[Sampler]
    compute_losses: LossFunction


class Schedule(NamedTuple):
    """A run ends after `step_count` steps or `seconds` of training, whichever comes first."""

    learning_rate: float
    step_count: int
    seconds: float
    batch_size: int  # sample groups
    worker_count: int  # processes that make samples
    buffer_size: int  # sample groups, of 172 kB each


def get_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def prepare_to_fork() -> None:
    """A child deadlocks on joining a thread that only its parent has: those of OpenCV's pool, or
    those of an unreferenced video decoder."""
    cv2.setNumThreads(1)
    gc.collect()


class _SampleStream(IterableDataset[list[Tensor]]):
    def __init__(self, create_sampler: Callable[[int], Sampler]) -> None:
        self.create_sampler = create_sampler  # takes a seed

    def __iter__(self) -> Iterator[list[Tensor]]:
        worker = get_worker_info()
        assert worker is not None
        sampler = self.create_sampler(worker.seed)
        while True:
            yield sampler.sample_batch(_GROUPS_PER_TRANSFER)


class ReplayBuffer:
    """The newest samples, on the device. Making one costs more than learning from it."""

    def __init__(self, create_sampler: Callable[[int], Sampler], schedule: Schedule) -> None:
        prepare_to_fork()
        self._stream = iter(
            DataLoader(
                _SampleStream(create_sampler),
                batch_size=None,
                num_workers=schedule.worker_count,
                multiprocessing_context="fork",
                prefetch_factor=4,
                in_order=False,
            )
        )
        first = next(self._stream)
        capacity = -(-schedule.buffer_size // _GROUPS_PER_TRANSFER) * _GROUPS_PER_TRANSFER
        self._arrays = [a.new_empty(capacity, *a.shape[1:], device=get_device()) for a in first]
        self.total_count = 0
        self._insert(first)
        self._is_closed, self._drawn_count = False, 0
        self._condition = threading.Condition()
        self._thread = threading.Thread(target=self._fill, daemon=True)
        self._thread.start()

    def _insert(self, groups: list[Tensor]) -> None:
        start = self.total_count % len(self._arrays[0])
        for array, values in zip(self._arrays, groups, strict=True):
            array[start : start + len(values)].copy_(values, non_blocking=True)
        self.total_count += _GROUPS_PER_TRANSFER

    def _fill(self) -> None:
        while not self._is_closed:
            self._insert(next(self._stream))
            with self._condition:
                self._condition.wait_for(lambda: self._is_closed or self._needs_samples())

    def _needs_samples(self) -> bool:
        initial_count = _INITIAL_TRANSFER_COUNT * _GROUPS_PER_TRANSFER
        return self.total_count < initial_count + self._drawn_count / _MIN_REUSE_COUNT

    def sample_batch(self, batch_size: int) -> list[Tensor]:
        if not self._thread.is_alive():
            raise RuntimeError("a process that makes training samples has failed")
        with self._condition:
            self._drawn_count += batch_size
            self._condition.notify()
        count = min(self.total_count, len(self._arrays[0]))
        indices = torch.randint(count, (batch_size,), device=self._arrays[0].device)
        return [array.index_select(0, indices) for array in self._arrays]

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join()
        del self._stream


def _create_optimisers(network: nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    matrices = [p for p in network.parameters() if p.ndim == 2 and len(p) >= 16]
    others = [p for p in network.parameters() if p.ndim != 2 or len(p) < 16]
    return [
        Muon(matrices, learning_rate),
        torch.optim.AdamW(others, learning_rate / 4, (0.9, 0.99), weight_decay=0.01, fused=True),
    ]


@torch.no_grad()
def _compute_mean_losses(
    network: nn.Module, compute_losses: LossFunction, batches: list[list[Tensor]]
) -> list[float]:
    network.eval()
    rows = [torch.stack(list(compute_losses(network, *batch).values())) for batch in batches]
    return torch.stack(rows).mean(0).tolist()


def train_model(
    network: nn.Module,
    task: Task,
    training_dataset: TrainingDataset,
    validation_dataset: TrainingDataset,
    schedule: Schedule,
    checkpoint_path: Path,
) -> None:
    """Leaves an exponential moving average of the weights in `network`, on the CPU.

    At each checkpoint it prints every loss as training/validation.
    """
    device = get_device()
    network.to(device).train()
    sampler_type, compute_losses = task
    sampler = sampler_type(validation_dataset, 0, use_synthetic_data=False)
    validation_batches = [
        [array.to(device) for array in sampler.sample_batch(min(schedule.batch_size, 64))]
        for _ in range(min(_VALIDATION_BATCH_COUNT, schedule.step_count))
    ]
    optimisers = _create_optimisers(network, schedule.learning_rate)
    update_average = get_ema_multi_avg_fn(0.98)  # type: ignore[no-untyped-call]
    average = AveragedModel(network, multi_avg_fn=update_average, use_buffers=True)
    stateful: list[Any] = [network, average, *optimisers]
    saved_step, seconds = 0, 0.0
    if checkpoint_path.exists():
        saved_step, seconds, states = torch.load(checkpoint_path, device)
        for component, state in zip(stateful, states, strict=True):
            component.load_state_dict(state)
    torch.manual_seed(saved_step)
    torch.backends.cudnn.benchmark = True
    use_bfloat16 = device == "cuda" or torch.cpu._is_avx512_bf16_supported()
    buffer = ReplayBuffer(partial(sampler_type, training_dataset), schedule)
    start_time, saved_seconds, sums = time.monotonic() - seconds, seconds, torch.zeros(1).to(device)
    progress = max(saved_step / schedule.step_count, seconds / schedule.seconds)
    progress_format = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1, desc=checkpoint_path.stem, bar_format=progress_format, disable=None) as bar:
        for step in itertools.count(saved_step + 1):
            if progress >= 1:
                break
            rate_scale = min(step / _WARM_UP_STEPS, 1, (1 - progress) / _DECAY_FRACTION)
            with torch.autocast(device, torch.bfloat16, use_bfloat16):
                losses = compute_losses(network, *buffer.sample_batch(schedule.batch_size))
            network.zero_grad()
            torch.autograd.backward(losses["total"])
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate_scale
                optimiser.step()
            seconds = time.monotonic() - start_time
            progress = min(max(step / schedule.step_count, seconds / schedule.seconds), 1)
            if step % _EMA_INTERVAL == 0 or progress == 1:
                average.update_parameters(network)
                bar.update(progress - bar.n)
            sums = sums + torch.stack(list(losses.values())).detach()
            if seconds - saved_seconds > CHECKPOINT_INTERVAL_SECONDS or progress == 1:
                partial_path = checkpoint_path.with_suffix(".partial")
                torch.save((step, seconds, [c.state_dict() for c in stateful]), partial_path)
                partial_path.replace(checkpoint_path)
                training = (sums / (step - saved_step)).tolist()
                validation = _compute_mean_losses(
                    average.module, compute_losses, validation_batches
                )
                columns = map("{} {:.3f}/{:.3f}".format, losses, training, validation)
                bar.write(
                    f"{checkpoint_path.stem}: {progress:.0%}, {seconds:.0f} s, step {step}, "
                    f"{buffer.total_count} groups made; {', '.join(columns)}"
                )
                saved_step, saved_seconds, sums = step, seconds, 0 * sums
    buffer.close()
    network.load_state_dict(average.module.state_dict())
    network.eval().cpu()
