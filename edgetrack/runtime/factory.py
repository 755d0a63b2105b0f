"""Builds a runner from its config, runs it, and shuts it down."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.runtime.config import Config
from edgetrack.runtime.pan_tilt_factory import check_live_source
from edgetrack.runtime.publisher import Publisher
from edgetrack.runtime.sink_factory import create_sink_context, open_sinks
from edgetrack.runtime.source_factory import create_source
from edgetrack.runtime.systemd import is_supervised
from edgetrack.sinks.sink import Sink
from edgetrack.sources.capture import Capture
from edgetrack.sources.frame import Reader
from edgetrack.sources.readers import Source
from edgetrack.sources.source_type import uses_argus
from edgetrack.utils.log import log
from edgetrack.utils.threads import ThreadGroup

# Reopening does not recover a hung camera daemon. Its unit restarts it when the runner fails.
_ARGUS_TIMEOUT_SECONDS = 15.0


def run_pipeline(
    config: Config,
    workers: ThreadGroup,
    *,
    open_reader: Callable[[], Reader] | None = None,
    extra_sinks: Sequence[Sink] = (),
) -> bool:
    """Runs until the source ends or `workers` is interrupted. Returns False if output was lost.

    `open_reader` replaces the config's source. `extra_sinks` are not used in playback.
    """
    source = create_source(config, lambda: workers.interrupted)
    with ExitStack() as stack:
        stack.callback(workers.join)
        clip = None if open_reader else source.clip
        check_live_source(config, is_live=clip is None)
        # To a ground station or a stream's client, a file is a camera, which cannot be paused.
        as_camera = config.mavlink or config.stream
        if clip is not None and (config.preview or config.show_log) and not as_camera:
            from edgetrack.runtime.playback_factory import run_playback

            sinks = run_playback(config, source, clip, workers, stack)
        else:
            sinks = _run_live(config, source, open_reader, extra_sinks, workers, stack)
    workers.raise_failure()
    return workers.interrupted or not any(sink.has_lost_data for sink in sinks)


def _run_live(
    config: Config,
    source: Source,
    open_reader: Callable[[], Reader] | None,
    extra_sinks: Sequence[Sink],
    workers: ThreadGroup,
    stack: ExitStack,
) -> Sequence[Sink]:
    """Processes the frames in arrival order. Returns the sinks."""
    accepts_commands = config.accepts_commands
    # A file plays in real time if it can be commanded or streamed. Otherwise it waits for the
    # detector in each frame, which makes the run repeatable.
    paced = accepts_commands or config.stream is not None
    clip = None if open_reader else source.clip
    threaded_detector = config.detector is not None and (paced or clip is None)
    if config.detector is not None:
        from edgetrack.detection.detector_loader import load_detector

        # Loading can take seconds, so it precedes the first frame.
        load_detector(config.detector, config.min_score)
    capture = Capture(
        open_reader or source.create_opener(),
        config.source,
        workers,
        paced=paced or threaded_detector,
    )
    stack.callback(capture.close)
    command_queue = CommandQueue(capture.wake)
    # The tracker loads while a camera opens, or while a file's first frame is decoded.
    if clip is not None:
        capture.wait_until_open()
    from edgetrack.runtime.dispatcher import Dispatcher
    from edgetrack.runtime.live_loop import LiveLoop
    from edgetrack.runtime.session_factory import create_session

    session = create_session(
        config, workers, stack, has_history=accepts_commands, threaded_detector=threaded_detector
    )
    capture.wait_until_open()
    context = create_sink_context(config, capture.live, command_queue, workers)
    sinks, video_time = open_sinks(config, clip, context, None, session.camera_state, stack)
    sinks += extra_sinks
    if not (config.prompt or accepts_commands or config.acquire or config.remember):
        log.warning(
            "there is no target: give --box, --point or --acquire, or --control or --preview"
            " to choose one"
        )
    restartable = is_supervised() and uses_argus(config.source)
    dispatcher = Dispatcher(session, command_queue)
    loop = LiveLoop(capture, dispatcher, Publisher(sinks, config.budget_ms), workers, video_time)
    loop.run(frame_timeout_seconds=_ARGUS_TIMEOUT_SECONDS if restartable else math.inf)
    return sinks
