"""How a head's velocities move the picture: their history, and the model that is fitted to it.

A vector in the picture is a complex number in frame widths: right is real, and down is imaginary.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgetrack.control.drivers.driver import STOPPED, Axes

_HISTORY_SECONDS = 30.0  # It covers all the attempts of a calibration.


class VelocityHistory:
    """The velocities that were sent to the head in the last 30 s. Times are in seconds."""

    def __init__(self) -> None:
        self._times, self._velocities = [0.0], [STOPPED]
        self._travels = [0j]  # The integral up to each time: pan is real, and tilt is imaginary.

    @property
    def latest_velocity(self) -> Axes:
        return self._velocities[-1]

    def add_velocity(self, time: float, velocity: Axes) -> None:
        """Record that `velocity` applies from `time`."""
        if velocity == self.latest_velocity:
            return
        time = max(time, self._times[-1])
        self._travels.append(self.get_travel(time))
        self._times.append(time)
        self._velocities.append(velocity)
        expired_count = max(bisect_left(self._times, time - _HISTORY_SECONDS) - 1, 0)
        for values in (self._times, self._velocities, self._travels):
            del values[:expired_count]

    def get_travel(self, time: float) -> complex:
        """Return the integral of pan + i tilt up to `time`."""
        index = max(bisect_right(self._times, time) - 1, 0)
        elapsed = max(time - self._times[index], 0)
        return self._travels[index] + complex(*self._velocities[index][:2]) * elapsed

    def get_travels(self, times: NDArray[Any]) -> NDArray[Any]:
        """As `get_travel`, for an array of any shape."""
        end_time = max(float(times.max()), self._times[-1]) + 1
        knots = [*self._times, end_time], [*self._travels, self.get_travel(end_time)]
        return np.asarray(np.interp(times, *knots))

    def get_velocities_since(self, time: float) -> list[Axes]:
        """Return every velocity that has applied since `time`."""
        return self._velocities[max(bisect_right(self._times, time) - 1, 0) :]


class HeadModel(NamedTuple):
    """The view's velocity at a pan or tilt velocity of 1, in frame widths a second.

    `delay` is the seconds from sending a velocity to the capture time of the frame that shows it.
    """

    pan_gain: complex
    tilt_gain: complex
    delay: float

    def convert_to_view(self, axes: complex) -> complex:
        """Return the view's motion for pan + i tilt."""
        return axes.real * self.pan_gain + axes.imag * self.tilt_gain

    def convert_to_axes(self, view: complex) -> complex:
        """The inverse of `convert_to_view`."""
        pan = (view.conjugate() * self.tilt_gain).imag
        return complex(pan, (self.pan_gain.conjugate() * view).imag) / self.determinant

    @property
    def determinant(self) -> float:
        return (self.pan_gain.conjugate() * self.tilt_gain).imag

    def format_summary(self, fov: float | None) -> str:
        """Describe the model: in degrees if the horizontal `fov` is known, in degrees."""
        unit, scale = "frame widths", 1.0
        if fov is not None:
            unit, scale = "degrees", math.degrees(2 * math.tan(math.radians(fov) / 2))
        axes = []
        for name, gain in (("pan", self.pan_gain), ("tilt", self.tilt_gain)):
            components = {
                "right": gain.real,
                "left": -gain.real,
                "down": gain.imag,
                "up": -gain.imag,
            }
            direction = max(components, key=components.__getitem__)
            axes.append(f"{name} turns {direction} at {abs(gain) * scale:.3g}")
        return f"{' and '.join(axes)} {unit}/s at full speed; delay {self.delay * 1e3:.0f} ms"

    def scale_gains(self, pan_factor: float, tilt_factor: float) -> "HeadModel":
        """Return the model with each gain multiplied by its factor."""
        return HeadModel(self.pan_gain * pan_factor, self.tilt_gain * tilt_factor, self.delay)


class ViewSample(NamedTuple):
    """The view's measured motion between two capture times."""

    start_time: float
    end_time: float
    motion: complex


class ModelFit(NamedTuple):
    """For pan and for tilt: the sum of squares that it explains, over that of the residuals."""

    model: HeadModel
    signal_to_noise_ratios: tuple[float, float]


def _compute_detrended_rows(
    samples: Sequence[ViewSample],
    history: VelocityHistory,
    delays: Sequence[float],
    trend_terms: int,
) -> NDArray[Any]:
    """Return a row of the view's motions, then a row of the head's travels for each delay."""
    start_times, end_times, motions = map(np.array, zip(*samples, strict=True))
    offsets = np.array(delays)[:, None]
    travels = history.get_travels(end_times - offsets) - history.get_travels(start_times - offsets)
    trend = np.vander(end_times - end_times.mean(), trend_terms)
    basis = np.linalg.qr(trend * (end_times - start_times)[:, None])[0]
    rows = np.vstack([motions, travels])
    return np.asarray(rows - rows @ basis @ basis.T)


def fit_model(
    sample_groups: Sequence[Sequence[ViewSample]],
    history: VelocityHistory,
    delays: Sequence[float],
    trend_terms: int = 3,
) -> ModelFit:
    """Return the least-squares model of all samples, with the best of `delays`, in seconds.

    In each group, a polynomial in time with `trend_terms` terms absorbs the scene's own velocity.
    """
    rows = np.hstack(
        [_compute_detrended_rows(group, history, delays, trend_terms) for group in sample_groups]
    )
    motions, travels = rows[0], rows[1:]
    inputs = np.stack([travels.real, travels.imag], axis=1)  # Shape: delay, axis, sample.
    covariances = inputs @ inputs.swapaxes(1, 2) + 1e-12 * np.eye(2)
    gains = np.linalg.solve(covariances, (inputs @ motions)[..., None])
    residuals = (np.abs(motions - (gains * inputs).sum(axis=1)) ** 2).sum(axis=1)
    best = int(residuals.argmin())
    best_gains = gains[best, :, 0]
    explained = np.abs(best_gains) ** 2 / np.linalg.inv(covariances[best]).diagonal()
    pan_ratio, tilt_ratio = map(float, explained / (residuals[best] + 1e-12))
    model = HeadModel(complex(best_gains[0]), complex(best_gains[1]), delays[best])
    return ModelFit(model, (pan_ratio, tilt_ratio))
