"""`edgetrack bench`: each method's frame time on this machine, with no data to fetch."""

import itertools
import re
import sys
import time

import click
import numpy as np

from edgetrack import METHODS, Tracker
from edgetrack.demo.scene import Scene
from edgetrack.tracking.pixel_formats import PIXEL_FORMATS, Pixels
from edgetrack.utils.opencv import cv2

_MIN_DIMENSION, _MAX_DIMENSION = 64, 8192


def convert_pixel_format(bgr: Pixels, pixel_format: str) -> Pixels:
    """Converts a (height, width, 3) BGR image with even dimensions to `pixel_format`."""
    packed = {"grey": cv2.COLOR_BGR2GRAY, "bgrx": cv2.COLOR_BGR2BGRA, "rgb": cv2.COLOR_BGR2RGB}
    packed["gray"] = packed["grey"]
    if pixel_format == "bgr":
        return bgr
    code = packed.get(pixel_format, cv2.COLOR_BGR2YUV_I420)
    converted = np.asarray(cv2.cvtColor(bgr, code), np.uint8)
    if pixel_format in (*packed, "i420"):
        return converted
    height, width = bgr.shape[:2]
    chroma = np.dstack(tuple(converted[height:].reshape(2, height // 2, width // 2)))
    luma, interleaved_chroma = converted[:height], chroma.reshape(height // 2, width)
    if pixel_format == "nv12":
        return np.vstack((luma, interleaved_chroma))
    return np.dstack((luma, interleaved_chroma.repeat(2, axis=0)))


def _parse_size(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,5})x(\d{1,5})", text.strip().lower())
    width, height = map(int, match.groups()) if match else (0, 0)
    if not all(
        _MIN_DIMENSION <= dimension <= _MAX_DIMENSION and dimension % 2 == 0
        for dimension in (width, height)
    ):
        raise click.BadParameter(
            f"give WIDTHxHEIGHT, each even and {_MIN_DIMENSION} to {_MAX_DIMENSION}"
        )
    return width, height


def _time_updates(
    trackers: list[Tracker], size: tuple[int, int], pixel_format: str, frame_count: int
) -> list[list[float]]:
    """Returns each tracker's update times in ms. Interleaving the trackers keeps caches cold."""
    scene = Scene(size=size)
    times: list[list[float]] = [[] for _ in trackers]
    indices = itertools.islice(itertools.cycle(range(Scene.FRAME_COUNT)), frame_count)
    with click.progressbar(indices, length=frame_count, label="Timing", file=sys.stderr) as bar:
        for index in bar:
            image, box = scene.render(index)
            frame = convert_pixel_format(image, pixel_format)
            for tracker, tracker_times in zip(trackers, times, strict=True):
                if index == 0 and box:
                    tracker.init(frame, box, pixel_format)
                    continue
                start_time = time.perf_counter()
                tracker.update(frame)
                tracker_times.append(1e3 * (time.perf_counter() - start_time))
    return times


@click.command("bench")
@click.option(
    "--method",
    "methods",
    multiple=True,
    default=METHODS,
    type=click.Choice(METHODS, case_sensitive=False),
    help="May be repeated.  [default: all]",
)
@click.option("--size", default="640x480", show_default=True, callback=_parse_size, metavar="WxH")
@click.option(
    "--format",
    "pixel_format",
    default="nv12",
    show_default=True,
    type=click.Choice(PIXEL_FORMATS, case_sensitive=False),
)
@click.option("--frames", default=600, show_default=True, type=click.IntRange(2, 1_000_000))
@click.option("--budget-ms", type=float, help="Exit with 1 if any method's p99 is over this.")
def command(
    methods: tuple[str, ...],
    size: tuple[int, int],
    pixel_format: str,
    frames: int,
    budget_ms: float | None,
) -> None:
    """Time the methods on this machine, on the demo's scene.

    The frame rate is 1 / p99: what one core sustains for tracking, without capture or decoding.
    """
    if budget_ms is not None and not budget_ms > 0:
        raise click.BadParameter("must be above 0", param_hint="--budget-ms")
    cv2.setNumThreads(1)
    trackers = [Tracker(method) for method in dict.fromkeys(methods)]
    times = _time_updates(trackers, size, pixel_format, frames)

    over_budget = []
    click.echo(f"{'method':8}{'p50 ms':>10}{'p99 ms':>10}{'memory KiB':>12}{'holds fps':>11}")
    for tracker, tracker_times in zip(trackers, times, strict=True):
        p50, p99 = np.percentile(tracker_times, (50, 99))
        kib = tracker.memory_bytes / 1024
        click.echo(f"{tracker.method:8}{p50:10.3f}{p99:10.3f}{kib:12.0f}{1e3 / p99:11.0f}")
        if budget_ms is not None and p99 > budget_ms:
            over_budget.append(f"{tracker.method} ({p99:.3f} ms)")
    if over_budget:
        raise click.ClickException(
            f"p99 is over the budget of {budget_ms:g} ms: {', '.join(over_budget)}"
        )
