"""Runs a detector, synchronously or on a thread. Its errors are logged, and tracking continues."""

import time
from collections.abc import Callable

from edgetrack.detection.detector_loader import Detector, format_exception
from edgetrack.sources.frame import Frame
from edgetrack.tracking.detections import Detection, list_rows, parse_detections
from edgetrack.utils.log import DeduplicatedErrorLog
from edgetrack.utils.threads import BoundedQueue, ThreadGroup

# Takes a frame and its detections. Raises ValueError if it cannot use them.
DetectionCallback = Callable[[Frame, list[Detection]], None]

_HANG_TIMEOUT_SECONDS = 10
_RETRY_DELAY_SECONDS = 0.1
_MAX_ROW_COUNT = 100_000


class _DetectorRunner:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._error_log = DeduplicatedErrorLog("the detector")

    def _detect_objects(self, frame: Frame) -> list[Detection] | None:
        try:
            output = self._detector(frame.convert_to_bgr())
            rows = [] if output is None else list_rows(output, _MAX_ROW_COUNT)
            return parse_detections(rows, *frame.size)
        except BaseException as error:  # including SystemExit
            self._error_log.log_error(f"{format_exception(error)}; tracking continues")
            return None

    def _apply_output(
        self, apply: DetectionCallback, frame: Frame, detections: list[Detection]
    ) -> None:
        try:
            apply(frame, detections)
        except ValueError as error:
            self._error_log.log_error(f"its output is not used: {error}")
        else:
            self._error_log.clear_error()


class SynchronousDetector(_DetectorRunner):
    """Runs in the caller's thread, so the results do not depend on timing."""

    def process_frame(self, frame: Frame, apply: DetectionCallback) -> None:
        """Passes the detections in `frame` to `apply`."""
        if (detections := self._detect_objects(frame)) is not None:
            self._apply_output(apply, frame, detections)


class DetectorThread(_DetectorRunner):
    """Always takes the newest frame, so a slow detector lowers only its own rate."""

    def __init__(self, detector: Detector, workers: ThreadGroup) -> None:
        super().__init__(detector)
        self._frames: BoundedQueue[Frame] = BoundedQueue(1, lossless=False, workers=workers)
        self._outputs: BoundedQueue[tuple[Frame, list[Detection]]] = BoundedQueue(
            1, lossless=False, workers=workers
        )
        self._call_start_time: float | None = None
        workers.spawn("detector", self._run_worker)

    def submit_frame(self, frame: Frame) -> None:
        """Queues `frame`, replacing any that is waiting."""
        self._frames.put(frame)
        start_time = self._call_start_time
        if start_time is not None and time.monotonic() - start_time > _HANG_TIMEOUT_SECONDS:
            self._error_log.log_error(
                f"no output for {_HANG_TIMEOUT_SECONDS} s; tracking continues"
            )

    def deliver_detections(self, apply: DetectionCallback) -> None:
        """Passes the newest output, if there is one, to `apply`."""
        if (output := self._outputs.take(0)) is not None:
            self._apply_output(apply, *output)

    def close(self) -> None:
        """Stops the thread after the current call."""
        self._frames.close()

    def _run_worker(self) -> None:
        while (frame := self._frames.take()) is not None and not self._frames.closed:
            self._call_start_time = time.monotonic()
            if (detections := self._detect_objects(frame)) is None:
                time.sleep(_RETRY_DELAY_SECONDS)
            else:
                self._outputs.put((frame, detections))
            self._call_start_time = None
