"""Runs trackers on sequences, in parallel processes."""

import functools
import itertools
import math
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import NamedTuple, Protocol

import numpy as np

from edgetrack import Result, State
from edgetrack.evaluation.groundtruth import DatasetError
from edgetrack.evaluation.sequence import Sequence, select_start_indices
from edgetrack.evaluation.sot_metrics import EvaluationRun, compute_metrics
from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.utils.opencv import cv2

# A frame is decoded once for all the trackers of a batch. They alternate on chunks of frames, not
# on single frames, so that each is timed with its own state in the CPU cache.
_CHUNK_BYTES = 32 * 2**20
_MAX_BATCH_SIZE = 64  # trackers in memory at once, per process


class SingleObjectTracker(Protocol):
    def init(self, frame: Pixels, box: Iterable[float]) -> Result: ...
    def update(self, frame: Pixels) -> Result: ...


class TrackerSpec(NamedTuple):
    method: str  # its name in reports
    seed: int
    create_tracker: Callable[[], SingleObjectTracker]  # must be picklable


class Batch(NamedTuple):
    """One task of a worker process."""

    sequence: Sequence
    runs: list[tuple[TrackerSpec, int]]  # each with its start index in the ground truth

    @property
    def frame_count(self) -> int:
        """The number of frames tracked, summed over the runs."""
        return sum(len(self.sequence.ground_truth) - start_index for _, start_index in self.runs)


class _ActiveRun:
    """Initialises a tracker from the ground truth at `start_index`, and records its results."""

    def __init__(self, sequence: Sequence, spec: TrackerSpec, start_index: int) -> None:
        self._sequence, self._spec, self._start_index = sequence, spec, start_index
        self._tracker = spec.create_tracker()
        self._results: list[Result] = []
        self._update_seconds: list[float] = []

    def process_frame(self, index: int, frame: Pixels) -> None:
        if index == self._start_index:
            box = self._sequence.ground_truth[index].tolist()
            self._results.append(self._tracker.init(frame, box))
        elif index > self._start_index:
            start_time = time.perf_counter()
            result = self._tracker.update(frame)
            self._update_seconds.append(time.perf_counter() - start_time)
            self._results.append(result)

    def compute_result(self) -> EvaluationRun:
        sequence, spec = self._sequence, self._spec
        metrics = compute_metrics(
            np.array([result.box for result in self._results], dtype=np.float64),
            np.array([result.state is State.TRACKING for result in self._results]),
            sequence.ground_truth[self._start_index :],
            np.array(self._update_seconds),
        )
        start_frame = sequence.first_frame + self._start_index
        return EvaluationRun(
            spec.method, spec.seed, sequence.group, sequence.name, metrics, start_frame
        )


def run_batch(batch: Batch) -> list[EvaluationRun]:
    """Runs each tracker from its start index to the end, with no re-initialisation."""
    sequence = batch.sequence
    active_runs = [_ActiveRun(sequence, spec, start_index) for spec, start_index in batch.runs]
    frames, chunk_length = enumerate(sequence.read_frames()), 1
    while chunk := list(itertools.islice(frames, chunk_length)):
        for run, (index, frame) in itertools.product(active_runs, chunk):
            try:
                run.process_frame(index, frame)
            except ValueError as error:  # a start box outside the frame, or a change of frame size
                frame_index = sequence.first_frame + index
                raise DatasetError(f"{sequence}, frame {frame_index}: {error}") from None
        if len(active_runs) > 1:
            chunk_length = max(1, _CHUNK_BYTES // frame.nbytes)
    return [run.compute_result() for run in active_runs]


def create_batches(
    sequences: list[Sequence], specs: list[TrackerSpec], job_count: int, start_count: int = 1
) -> list[Batch]:
    """Splits the runs of each sequence so that `job_count` processes all have work."""
    batches = []
    for sequence in sequences:
        start_indices = select_start_indices(sequence.ground_truth, start_count)
        runs = list(itertools.product(specs, start_indices))
        size = min(math.ceil(len(runs) / max(1, job_count // len(sequences))), _MAX_BATCH_SIZE)
        batches += [Batch(sequence, runs[i : i + size]) for i in range(0, len(runs), size)]
    return batches


def run_batches(
    batches: list[Batch],
    job_count: int,
    report_progress: Callable[[int], object] = lambda frame_count: None,
) -> tuple[list[EvaluationRun], list[str]]:
    """Returns the runs in batch order, and the error message of each sequence that failed.

    A failed sequence has no runs at all, so every method is scored on the same sequences.
    `report_progress` receives each finished batch's `frame_count`.
    """
    runs_by_batch: dict[int, list[EvaluationRun]] = {}
    errors: dict[Sequence, str] = {}
    for index, get_runs in _schedule_batches(batches, min(job_count, len(batches))):
        try:
            runs_by_batch[index] = get_runs()
        except DatasetError as error:
            errors[batches[index].sequence] = str(error)
        report_progress(batches[index].frame_count)
    valid_indices = [index for index, batch in enumerate(batches) if batch.sequence not in errors]
    return [run for index in valid_indices for run in runs_by_batch[index]], list(errors.values())


def _schedule_batches(
    batches: list[Batch], job_count: int
) -> Iterator[tuple[int, Callable[[], list[EvaluationRun]]]]:
    """Yields each batch's index with a callable that returns its runs or raises its error."""
    if job_count == 1:
        cv2.setNumThreads(1)
        for index, batch in enumerate(batches):
            yield index, functools.partial(run_batch, batch)
        return
    longest_first = sorted(range(len(batches)), key=lambda index: -batches[index].frame_count)
    context = multiprocessing.get_context("spawn")
    # A task is only an index: before Python 3.11.5, a pool whose task pipe is full deadlocks when
    # its workers are terminated.
    with ProcessPoolExecutor(job_count, context, _initialise_worker, (batches,)) as pool:
        try:
            futures = {pool.submit(_run_worker_batch, index): index for index in longest_first}
            for future in as_completed(futures):
                yield futures[future], future.result
        except BaseException:  # otherwise the pool would finish all its tasks before exiting
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise


_worker_batches: list[Batch] = []


def _run_worker_batch(index: int) -> list[EvaluationRun]:
    return run_batch(_worker_batches[index])


def _initialise_worker(batches: list[Batch]) -> None:
    _worker_batches.extend(batches)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles SIGINT and terminates workers
    cv2.setNumThreads(1)
