"""Builds a tracking session from a config."""

from contextlib import ExitStack
from pathlib import Path

from edgetrack.protocol.zones import ZoneMap
from edgetrack.runtime.acquisition import Acquisition
from edgetrack.runtime.config import Config
from edgetrack.runtime.frame_history import FrameHistory
from edgetrack.runtime.pan_tilt_factory import open_head
from edgetrack.runtime.session import TrackingSession
from edgetrack.runtime.source_factory import create_camera_state
from edgetrack.runtime.target_store import TargetStore, read_target_state
from edgetrack.sources.frame import Frame
from edgetrack.tracking.track_manager import TrackManager
from edgetrack.utils.threads import ThreadGroup


def create_session(
    config: Config,
    workers: ThreadGroup,
    stack: ExitStack,
    *,
    has_history: bool = False,
    threaded_detector: bool = False,
) -> TrackingSession:
    """Returns a session, whose resources `stack` closes.

    With `has_history` it accepts commands for earlier frames. Without `threaded_detector` the
    detector runs on every frame, in the caller's thread.
    """
    delay_seconds = config.video_delay_ms / 1e3 if config.mavlink else 0.0
    tracks = _create_track_manager(config, has_spare=has_history)
    target_store = None
    if config.remember is not None:
        target_store = TargetStore(Path(config.remember), workers)
        stack.callback(target_store.close, tracks)
    return TrackingSession(
        tracks,
        prompt=config.prompt,
        history=FrameHistory(config.history_mb, delay_seconds) if has_history else None,
        camera_state=create_camera_state(config),
        acquisition=_create_acquisition(config, workers, stack, threaded_detector),
        target_store=target_store,
        head=open_head(config, stack),
    )


def check_tracking(config: Config, first_frame: Frame | None) -> None:
    """For `--check`: raises if the weights, prompt, detector or saved target cannot be used."""
    session = TrackingSession(_create_track_manager(config, has_spare=False), prompt=config.prompt)
    if first_frame is not None:
        session.process_frame(first_frame)
    if config.detector is not None:
        from edgetrack.detection.detector_loader import load_detector

        load_detector(config.detector, config.min_score)
    if config.remember is not None:
        read_target_state(Path(config.remember))


def _create_track_manager(config: Config, *, has_spare: bool) -> TrackManager:
    return TrackManager(
        config.max_targets,
        config.method,
        config.seed,
        config.tracker_settings,
        timeout_seconds=config.track_timeout_seconds,
        min_initial_score=config.min_score,
        auto_select=True,
        has_spare=has_spare,
    )


def _create_acquisition(
    config: Config, workers: ThreadGroup, stack: ExitStack, threaded_detector: bool
) -> Acquisition:
    filters = config.labels, config.min_score or 0.0, ZoneMap(config.zones).is_ignored
    if config.detector is not None:
        from edgetrack.detection.detector_loader import load_detector
        from edgetrack.detection.detector_runner import DetectorThread, SynchronousDetector

        detector = load_detector(config.detector, config.min_score)
        if not threaded_detector:
            return Acquisition(*filters, synchronous_detector=SynchronousDetector(detector))
        thread = DetectorThread(detector, workers)
        stack.callback(thread.close)
        return Acquisition(*filters, detector_thread=thread)
    if config.acquire == "motion":
        from edgetrack.detection.motion_detector import MotionDetector

        return Acquisition(*filters, motion_detector=MotionDetector())
    return Acquisition(*filters)
