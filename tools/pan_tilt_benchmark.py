"""Scores a simulated pan-tilt head on annotated video, for the table in docs/pan-tilt.md.

python -m tools.pan_tilt_benchmark [--split development] [--still-calibration]
"""

import cmath
import itertools
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from numpy.typing import NDArray

from edgetrack.control.pan_tilt_head import HeadOptions, HeadState
from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.sequence import Sequence, read_frame_rate
from edgetrack.protocol.commands import Track
from edgetrack.runtime.command_executor import CommandExecutor
from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.tracking.result import Box, State
from edgetrack.utils.log import log
from edgetrack.utils.opencv import cv2
from tools.pan_tilt_simulator import ClosedLoop, HeadSpecification

_DELAYS = (0.05, 0.2, 0.4)
_MAX_FRAMES, _MAX_SCENE_WIDTH = 300, 960
_MAX_CALIBRATION_SECONDS = 45
_STILL_SECONDS, _OSCILLATION_SECONDS = 5, 2
# A target is steady if, in this fraction of frames, it is in the middle third of a window that is
# centred on where it was this long before. The head plays no part in it.
_STEADY_FRACTION, _STEADY_SECONDS = 0.95, 0.5


class Clip(NamedTuple):
    frames: list[Pixels]
    boxes: NDArray[Any]  # Shape (frames, 4), and NaN where the target is absent.
    frame_rate: float

    @property
    def window_size(self) -> tuple[int, int]:
        return self.frames[0].shape[1] // 2, self.frames[0].shape[0] // 2

    @property
    def centres(self) -> NDArray[Any]:
        return np.asarray(self.boxes @ [1, 1j, 0.5, 0.5j])

    def score_offsets(self, offsets: NDArray[Any]) -> float:
        """Return the fraction of visible frames whose offset, in pixels, is in the middle third."""
        offsets, (width, height) = offsets[np.isfinite(self.centres)], self.window_size
        return float(np.mean((abs(offsets.real) <= width / 6) & (abs(offsets.imag) <= height / 6)))

    def score_delayed_annotation(self, delay: float) -> float:
        """Score a head that points exactly at the annotation of `delay` seconds before."""
        indices, is_visible = np.arange(len(self.boxes)), np.isfinite(self.centres)
        delayed = np.interp(
            indices - delay * self.frame_rate, indices[is_visible], self.centres[is_visible]
        )
        return self.score_offsets(self.centres - delayed)


class RunScore(NamedTuple):
    centred: float  # The fraction of visible frames in the middle third.
    fixed_head: float  # The same, for a head that does not move.
    delayed_annotation: float
    is_steady: bool
    calibration_seconds: float  # Infinite if it failed.
    residual_motion: float  # The head's range at the end of a still picture, in frame widths.


def load_clip(sequence: Sequence) -> Clip:
    """Return the start of `sequence`, which must be a video file."""
    assert isinstance(sequence.frame_source, Path)
    frames, scale = [], 1.0
    for frame in itertools.islice(sequence.read_frames(), _MAX_FRAMES):
        scale = min(_MAX_SCENE_WIDTH / frame.shape[1], 1.0)
        frames.append(np.asarray(cv2.resize(frame, None, fx=scale, fy=scale), np.uint8))
    boxes = sequence.ground_truth[: len(frames)] * scale
    return Clip(frames, boxes, read_frame_rate(sequence.frame_source))


def create_specification(seed: int, delay: float, *, is_servo: bool) -> HeadSpecification:
    """Return a head with random signs, gains and roll, whose axes may be swapped."""
    random = np.random.default_rng([seed, round(delay * 1000), is_servo])
    pan, tilt = random.uniform(1.5, 4, 2) * random.choice([-1, 1], 2)
    rotation = cmath.rect(1, random.uniform(-0.1, 0.1) + random.choice([0, 0, 0, math.pi / 2]))
    return HeadSpecification(
        is_servo, delay, complex(pan * rotation), complex(tilt * 1j * rotation)
    )


def select_target(loop: ClosedLoop, clip: Clip, index: int) -> None:
    """Centre the view on the target in frame `index`, and select its annotated box."""
    loop.origin = clip.centres[index] - loop.motors.view_offset * clip.window_size[0]
    loop.process_scene(clip.frames[index])
    CommandExecutor(loop.session).execute(Track(box=loop.project_box(Box(*clip.boxes[index]))))


def calibrate_head(loop: ClosedLoop, clip: Clip) -> float:
    """Play the clip back and forth until the head has calibrated. Returns the seconds taken."""
    indices = itertools.cycle([*range(len(clip.frames)), *reversed(range(len(clip.frames)))])
    for count, index in zip(
        range(round(_MAX_CALIBRATION_SECONDS * clip.frame_rate)), indices, strict=False
    ):
        # After a failure, the manual says to select the target.
        has_failed = loop.head.state is HeadState.UNCALIBRATED and not loop.session.tracks.tracks
        if has_failed and np.isfinite(clip.centres[index]):
            select_target(loop, clip, index)
        else:
            loop.process_scene(clip.frames[index])
        if loop.head.model is not None:
            return count / clip.frame_rate
    return math.inf


def run_closed_loop(
    clip: Clip, specification: HeadSpecification, calibration_clip: Clip
) -> RunScore:
    """Calibrate on `calibration_clip`, follow the target of `clip`, and hold its last frame."""
    centres, frame_rate = clip.centres, clip.frame_rate
    loop = ClosedLoop(specification, HeadOptions(), clip.window_size, centres[0], frame_rate)
    calibration_seconds = calibrate_head(loop, calibration_clip)
    select_target(loop, clip, 0)
    offsets, views = [0j], []
    for index, scene in enumerate(clip.frames[1:], 1):
        loop.process_scene(scene)
        offsets.append(loop.project_point(centres[index]) - complex(*clip.window_size) / 2)
    for _ in range(round(_STILL_SECONDS * frame_rate)):
        loop.process_scene(clip.frames[-1])
        views.append(loop.motors.view_offset)
    last_views = np.array(views[-round(_OSCILLATION_SECONDS * frame_rate) :])
    selected = loop.session.tracks.selected
    is_tracking = selected is not None and selected.result.state is State.TRACKING
    return RunScore(
        clip.score_offsets(np.array(offsets)),
        clip.score_offsets(centres - centres[0]),
        clip.score_delayed_annotation(specification.delay),
        clip.score_delayed_annotation(_STEADY_SECONDS) >= _STEADY_FRACTION,
        calibration_seconds,
        float(abs(last_views - last_views[0]).max()) if is_tracking else math.nan,
    )


def select_sequences(data_directory: Path, split: str) -> list[Sequence]:
    """Return alternate sequences of those that are not in test.txt."""
    test_names = {Path(line).name for line in (data_directory / "test.txt").read_text().split()}
    sequences = sorted(find_sequences(data_directory / "sequences"), key=str)
    return [item for item in sequences if item.name not in test_names][split == "validation" :: 2]


def format_report(scores: dict[tuple[bool, float], list[RunScore]]) -> Iterator[str]:
    """Yield the table's lines, and then the figures over all runs."""
    yield "| Head | Delay | Steady targets | All targets | All, by the delayed annotation |"
    yield "|---|---|---|---|---|"
    for (is_servo, delay), runs in scores.items():
        means = (
            np.mean([run.centred for run in runs if run.is_steady]),
            np.mean([run.centred for run in runs]),
            np.mean([run.delayed_annotation for run in runs]),
        )
        cells = " | ".join(f"{mean:.1%}" for mean in means)
        yield f"| {'Servos' if is_servo else 'PTZ camera'} | {delay * 1000:.0f} ms | {cells} |"
    steady_runs = [run for run in runs if run.is_steady]
    yield f"{len(steady_runs)} of {len(runs)} targets are steady."
    for name, group in (("steady", steady_runs), ("all", runs)):
        yield f"A fixed head, {name}: {np.mean([run.fixed_head for run in group]):.1%}"
    runs = list(itertools.chain(*scores.values()))
    seconds = np.array([run.calibration_seconds for run in runs])
    yield f"Calibrated in {np.isfinite(seconds).sum()} of {len(runs)} runs."
    yield f"Median calibration: {np.median(seconds):.1f} s"
    motions = np.array([run.residual_motion for run in runs])
    motions = motions[np.isfinite(motions)]
    yield f"On a still target, {(motions > 0.01).sum()} of {len(motions)} move over 0.01 widths."
    yield f"The largest such motion: {motions.max():.3f} widths"


@click.command(help=__doc__)
@click.argument("data_directory", envvar="EDGETRACK_DATA", type=click.Path(path_type=Path))
@click.option("--split", type=click.Choice(["validation", "development"]), default="validation")
@click.option("--still-calibration", is_flag=True, help="Calibrate on the first frame alone.")
def main(data_directory: Path, split: str, still_calibration: bool) -> None:
    log.setLevel(logging.ERROR)
    cv2.setNumThreads(1)
    scores: dict[tuple[bool, float], list[RunScore]] = {}
    for seed, sequence in enumerate(select_sequences(data_directory, split)):
        clip, cells = load_clip(sequence), []
        calibration_clip = clip._replace(frames=clip.frames[:1]) if still_calibration else clip
        for is_servo, delay in itertools.product((True, False), _DELAYS):
            specification = create_specification(seed, delay, is_servo=is_servo)
            score = run_closed_loop(clip, specification, calibration_clip)
            scores.setdefault((is_servo, delay), []).append(score)
            cells.append("{0:4.0%} {4:4.1f}s {5:.2f}".format(*score))
        click.echo(f"{sequence.name:20}{' *'[score.is_steady]} {' |'.join(cells)}", err=True)
    click.echo("\n".join(format_report(scores)))


if __name__ == "__main__":
    main()
