"""Measures a head's direction, gain and delay from the picture, and keeps the gain current."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edgetrack.control.drivers.driver import STOPPED, Axes, clip_value
from edgetrack.control.head_model import (
    HeadModel,
    ModelFit,
    VelocityHistory,
    ViewSample,
    fit_model,
)

_MAX_DELAY_SECONDS = 1.5

# The pan and tilt of each pulse. The head ends where it began.
_PULSES = ((1, 0), (-1, 0), (0, 1), (0, -1))
_PULSE_SECONDS = 0.3
_SETTLING_SECONDS = 0.2
_DELAYS = [step / 100 for step in range(round(100 * _MAX_DELAY_SECONDS) + 1)]
_FIT_INTERVAL_SECONDS = 0.15
_FIRST_SPEED, _SPEED_RANGE = 0.1, (0.02, 0.5)
_SPEED_FACTOR_RANGE = (0.45, 2.2)  # From one attempt to the next.
_MAX_ATTEMPTS = 8
# A pulse must move the view by the first, in frame widths. A repeated one aims at the second.
_MIN_EXCURSION, _TARGET_EXCURSION = 0.015, 0.35
_MIN_SAMPLES, _MIN_MEASURED_FRACTION = 8, 0.7
# An axis's evidence is its signal-to-noise ratio times this power of the number of attempts in the
# fit. The scene's own motion averages out over attempts, and a chance match of the delay is rarer.
_EVIDENCE_EXPONENT = 1.6
_CERTAIN_EVIDENCE, _PLAUSIBLE_EVIDENCE = 3.0, 1.0
_MIN_AXIS_SINE = 0.7  # Of the angle between the two axes in the picture.

_ADAPTATION_WINDOW_SECONDS, _ADAPTATION_INTERVAL_SECONDS = 2.0, 0.5
_MIN_ADAPTATION_SIGNAL_TO_NOISE, _MAX_FIT_DIFFERENCE = 3.0, 0.2
_MIN_ADAPTATION_EXCURSION = 0.08  # In frame widths. A smaller move shows only the lowest speed.
_ADAPTATION_EXPONENT = 0.5
_MAX_GAIN_RATIO, _MAX_ZOOM_GAIN_RATIO = 3.0, 40.0


class _Attempt(NamedTuple):
    """One pattern of pulses. The times are those at which it was sent."""

    start_time: float
    stop_time: float
    samples: list[ViewSample]

    def select_response(self, delay: float) -> list[ViewSample]:
        """Return the samples that show the pulses. The scene's motion in others is irrelevant."""
        start_time, end_time = self.start_time - _SETTLING_SECONDS, self.stop_time
        return [
            sample
            for sample in self.samples
            if start_time <= sample.end_time - delay <= end_time + 2 * _SETTLING_SECONDS
        ]


class Calibration:
    """Moves each axis out and back, at various speeds, until a model explains the view's motion.

    `directions` are the signs of the first pulses of pan and tilt. `now` is in seconds.
    """

    def __init__(
        self, history: VelocityHistory, directions: tuple[float, float], now: float
    ) -> None:
        self.model: HeadModel | None = None
        self.has_failed = False
        self._history, self._directions = history, directions
        self._previous_target: tuple[float, complex] | None = None
        self._speed, self._attempt_count = _FIRST_SPEED, 0
        self._measured_attempts: list[_Attempt] = []
        self._pulse_index: int
        self._step_time: float
        self._start_attempt(now)

    def add_sample(self, sample: ViewSample) -> None:
        """Record the view's motion in one frame."""
        self._samples.append(sample)

    def add_target_offset(self, capture_time: float, offset: complex) -> None:
        """Record the target's position, which replaces the background if that is featureless."""
        previous, self._previous_target = self._previous_target, (capture_time, offset)
        has_sample = bool(self._samples) and self._samples[-1].end_time == capture_time
        if previous and not has_sample and capture_time - previous[0] < _PULSE_SECONDS:
            self.add_sample(ViewSample(previous[0], capture_time, previous[1] - offset))

    def compute_velocity(self, now: float) -> Axes:
        """Return the velocity to send at `now` seconds. Sets `model` or `has_failed` at the end."""
        if self._pulse_index < len(_PULSES) and now >= self._step_time:
            self._pulse_index += 1
            self._step_time, self._stop_time = now + _PULSE_SECONDS, now
        if self._pulse_index < len(_PULSES):
            pan, tilt = _PULSES[self._pulse_index]
            pan_speed, tilt_speed = (self._speed * sign for sign in self._directions)
            return pan * pan_speed, tilt * tilt_speed, 0.0
        if now >= self._step_time:
            self._step_time = now + _FIT_INTERVAL_SECONDS
            self._evaluate_attempt(now)
        return STOPPED

    def _start_attempt(self, now: float) -> None:
        self._samples: list[ViewSample] = []
        self._start_time = self._step_time = self._stop_time = now
        self._pulse_index = -1
        self._attempt_count += 1

    def _evaluate_attempt(self, now: float) -> None:
        has_ended = now > self._stop_time + _MAX_DELAY_SECONDS + 2 * _SETTLING_SECONDS
        attempt = _Attempt(self._start_time, self._stop_time, self._samples)
        measured_seconds = sum(end - start for start, end, _ in attempt.samples)
        is_measured = measured_seconds >= _MIN_MEASURED_FRACTION * (now - attempt.start_time)
        attempts = [*self._measured_attempts, attempt]
        if not is_measured or (fit := self._fit_attempts(attempts)) is None:
            # The scene is featureless, or the view moves too fast to be measured.
            if has_ended:
                self._repeat_attempt(now, _SPEED_FACTOR_RANGE[0])
            return
        model = fit.model
        excursions = [abs(gain) * self._speed * _PULSE_SECONDS for gain in model[:2]]
        low, high = np.sort(fit.signal_to_noise_ratios) * len(attempts) ** _EVIDENCE_EXPONENT
        is_settled = attempt.samples[-1].end_time - model.delay >= (
            attempt.stop_time + _SETTLING_SECONDS
        )
        is_orthogonal = abs(model.determinant) >= _MIN_AXIS_SINE * abs(model[0] * model[1])
        is_certain = low >= _CERTAIN_EVIDENCE and min(excursions) >= _MIN_EXCURSION
        if is_settled and is_certain and is_orthogonal:
            self.model = model
        elif has_ended or (is_settled and low >= _PLAUSIBLE_EVIDENCE):
            self._measured_attempts = attempts
            speed_factor = _TARGET_EXCURSION / max(*excursions, 1e-9)
            if low < _PLAUSIBLE_EVIDENCE:  # The fitted gains may be noise.
                speed_factor = max(speed_factor, 1) if high >= _CERTAIN_EVIDENCE else math.inf
            self._repeat_attempt(now, speed_factor)

    def _fit_attempts(self, attempts: list[_Attempt]) -> ModelFit | None:
        groups = [attempt.samples for attempt in attempts]
        delay = fit_model(groups, self._history, _DELAYS).model.delay
        groups = [attempt.select_response(delay) for attempt in attempts]
        if min(map(len, groups)) < _MIN_SAMPLES:
            return None
        return fit_model(groups, self._history, [delay])

    def _repeat_attempt(self, now: float, speed_factor: float) -> None:
        self.has_failed = self._attempt_count == _MAX_ATTEMPTS
        speed_factor = clip_value(speed_factor, _SPEED_FACTOR_RANGE)
        self._speed = clip_value(self._speed * speed_factor, _SPEED_RANGE)
        self._start_attempt(now)


class GainAdapter:
    """Refits the size of each gain, which varies with zoom, tilt and speed.

    `model` keeps the calibrated directions and delay, and stays within a fixed ratio of its gains.
    """

    def __init__(self, model: HeadModel, history: VelocityHistory, *, has_zoom: bool) -> None:
        self.model = self._calibrated_model = model
        self._history = history
        max_ratio = _MAX_ZOOM_GAIN_RATIO if has_zoom else _MAX_GAIN_RATIO
        self._ratio_limits = 1 / max_ratio, max_ratio
        self._samples: deque[ViewSample] = deque()
        self._fit_time = 0.0

    def apply_zoom(self, magnification: float) -> None:
        """Scale the gains, after the picture was magnified by this factor."""
        self._scale_gains(magnification, magnification)
        self._samples = deque(
            sample._replace(motion=sample.motion * magnification) for sample in self._samples
        )

    def add_sample(self, sample: ViewSample) -> None:
        """Record the view's motion in one frame. The gains change only if it fits the model."""
        self._samples.append(sample)
        while self._samples[0].end_time < sample.end_time - _ADAPTATION_WINDOW_SECONDS:
            self._samples.popleft()
        if sample.end_time < self._fit_time or len(self._samples) < _MIN_SAMPLES:
            return
        self._fit_time = sample.end_time + _ADAPTATION_INTERVAL_SECONDS
        # On a moving base, the scene's motion correlates with the head's, and the two fits differ.
        fit, static_fit = (
            fit_model([self._samples], self._history, [self.model.delay], trend_terms)
            for trend_terms in (4, 0)
        )
        times = np.array([item.end_time for item in self._samples]) - self.model.delay
        travels, factors = self._history.get_travels(times), []
        for axis, signal_to_noise in enumerate(fit.signal_to_noise_ratios):
            ratio, static_ratio = (
                item.model[axis] / self.model[axis] for item in (fit, static_fit)
            )
            is_static = abs(ratio - static_ratio) < _MAX_FIT_DIFFERENCE * ratio.real
            excursion = abs(fit.model[axis]) * np.ptp((travels.real, travels.imag)[axis])
            is_valid = (
                is_static
                and signal_to_noise >= _MIN_ADAPTATION_SIGNAL_TO_NOISE
                and excursion >= _MIN_ADAPTATION_EXCURSION
            )
            factors.append(ratio.real**_ADAPTATION_EXPONENT if is_valid else 1.0)
        self._scale_gains(*factors)

    def _scale_gains(self, pan_factor: float, tilt_factor: float) -> None:
        scaled, calibrated = self.model.scale_gains(pan_factor, tilt_factor), self._calibrated_model
        self.model = calibrated.scale_gains(
            clip_value(abs(scaled.pan_gain / calibrated.pan_gain), self._ratio_limits),
            clip_value(abs(scaled.tilt_gain / calibrated.tilt_gain), self._ratio_limits),
        )
