"""Creates the editor for a recorded video, runs the playback loop, and exports the results."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import structs

from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.protocol.commands import Track
from edgetrack.protocol.result_store import read_result_log
from edgetrack.runtime.config import Config
from edgetrack.runtime.editor.base_results import AutomaticResults, BaseResults, LogResults
from edgetrack.runtime.editor.export import export_results
from edgetrack.runtime.editor.journal import EditJournal, get_journal_path
from edgetrack.runtime.editor.scheduler import JobScheduler
from edgetrack.runtime.editor.video_editor import VideoEditor
from edgetrack.runtime.playback_loop import PlaybackLoop, PlaybackState
from edgetrack.runtime.preview_factory import get_video_name
from edgetrack.runtime.publisher import Publisher
from edgetrack.runtime.session_factory import create_session
from edgetrack.runtime.sink_factory import create_sink_context, open_sinks
from edgetrack.runtime.source_factory import create_camera_state
from edgetrack.sinks.sink import Sink
from edgetrack.sources.frame import Frame
from edgetrack.sources.player import Player
from edgetrack.sources.readers import Source
from edgetrack.sources.seekable_source import SeekableSource
from edgetrack.sources.source_type import is_http_url
from edgetrack.utils.log import format_error, log
from edgetrack.utils.threads import ThreadGroup

_LOG_CAPACITY = 1024  # Targets per frame: `max_targets` must not drop any of a log's.


def run_playback(
    config: Config, source: Source, clip: SeekableSource, workers: ThreadGroup, stack: ExitStack
) -> Sequence[Sink]:
    """Runs the editor until an interrupt, if there is a preview, and then sends the results.

    Returns the sinks, which `stack` closes.
    """
    player = stack.enter_context(closing(Player(clip, source.transform, workers)))
    journal = stack.enter_context(closing(EditJournal()))
    journal_error = _open_journal(config, journal) if config.preview else None
    editor = _create_editor(config, source, clip, player.first, journal, workers, stack)
    command_queue = CommandQueue()
    context = create_sink_context(config, False, command_queue, workers)
    sinks, _ = open_sinks(config, clip, context, editor, create_camera_state(config), stack)
    publisher = Publisher(sinks, config.budget_ms)
    has_outputs = bool(config.send or config.record)
    with publisher.report_readiness():
        if config.preview:
            state = _get_initial_state(config, journal)
            loop = PlaybackLoop(player, editor, command_queue, publisher, workers, state)
            if journal_error is not None:
                loop.report_error(journal_error)
            with closing(editor):
                loop.run()
            workers.raise_failure()
            workers.interrupted = False  # A second interrupt ends the export.
            if has_outputs:
                log.info("writing the results: interrupt again to abandon them")
        is_complete = export_results(
            editor,
            publisher,
            workers,
            player if config.record or config.home_assistant else None,
            finishes_tracking=has_outputs or not config.preview,
        )
    workers.raise_failure()
    if config.preview and has_outputs and not is_complete:
        raise OSError("interrupted, so the outputs are incomplete: the edits are saved")
    if not config.preview and player.decode_error is not None:
        raise ValueError(player.decode_error)
    return sinks


def _is_automatic(config: Config) -> bool:
    return bool(config.acquire or config.remember)


def _get_initial_state(config: Config, journal: EditJournal) -> PlaybackState:
    if config.prompt is not None or config.acquire:
        return PlaybackState.PLAYING
    has_results = config.show_log or config.remember or journal.can_undo
    return PlaybackState.PAUSED if has_results else PlaybackState.AWAITING_TARGET


def _open_journal(config: Config, journal: EditJournal) -> str | None:
    """Returns an error message if the edits cannot be saved."""
    settings: list[object] = [config.rotate, config.fps]
    if _is_automatic(config):  # These determine the ids that the edits refer to.
        settings += config.acquire, config.labels, config.min_score, config.max_targets
        settings += config.give_up, config.start, config.prompt
    input_paths = [] if config.show_log is None else [Path(config.show_log)]
    if is_http_url(config.source):
        url = urlsplit(config.source)
        settings += url.hostname, url.port, url.path, url.query
    else:
        input_paths.append(Path(config.source))
    path = get_journal_path(get_video_name(config.source), input_paths, settings)
    try:
        journal.open_file(path)
    except OSError as error:
        return f"Edits will be lost at exit ({format_error(error)}): set XDG_STATE_HOME"
    if journal.can_undo:
        log.info("the edits in %s are restored", path)
    return None


def _create_editor(
    config: Config,
    source: Source,
    clip: SeekableSource,
    first_frame: Frame,
    journal: EditJournal,
    workers: ThreadGroup,
    stack: ExitStack,
) -> VideoEditor:
    base = BaseResults()
    if config.show_log is not None:
        base = LogResults(read_result_log(Path(config.show_log)), first_frame, clip.get_duration())
    elif _is_automatic(config):
        base = AutomaticResults(
            create_session(config, workers, stack),
            first_frame,
            lambda: {operation.target_id for operation in journal.start_operations},
        )
    # An interrupt must not look like the end of the video, so this player gets none.
    player = Player(clip, source.transform._replace(start=0.0), ThreadGroup())
    stack.callback(player.close)
    single_target_config = structs.replace(
        config,
        box=None,
        point=None,
        acquire=None,
        labels=(),
        min_score=None,
        remember=None,
        max_targets=1,
    )
    editor = VideoEditor(
        journal,
        base,
        JobScheduler(player, first_frame),
        lambda: create_session(single_target_config, workers, stack),
        first_frame,
        capacity=config.max_targets if config.show_log is None else _LOG_CAPACITY,
        always_lists_targets=config.max_targets > 1,
    )
    if config.prompt is not None and not _is_automatic(config):
        editor.start_initial_target(Track(box=config.box, point=config.point), first_frame)
    return editor
