"""Persists the selected target in a file, so that it is re-detected after a restart."""

import os
from pathlib import Path

from edgetrack.protocol.commands import check_label
from edgetrack.tracking.container_format import ContainerFormat
from edgetrack.tracking.result import State
from edgetrack.tracking.serialization import deserialize_target
from edgetrack.tracking.track import Track
from edgetrack.tracking.track_manager import TrackManager
from edgetrack.utils.log import DeduplicatedErrorLog, format_error, log
from edgetrack.utils.threads import BoundedQueue, ThreadGroup

_MAGIC, _MAX_BYTES = b"ETMEMORY", 1 << 21
_FORMAT = ContainerFormat("remembered target", _MAGIC, version=1, limit=_MAX_BYTES)
_LABEL_KEY = "label"  # part of the file format
_REFRESH_SECONDS = 60.0  # long, to limit the wear on an SD card


def read_target_state(path: Path) -> bytes:
    """Returns the file's content, or b"" if absent. Raises ValueError if it cannot be replaced."""
    if not os.access(path.absolute().parent, os.W_OK):
        raise ValueError(f"cannot write {path}: its directory is missing or read-only")
    if not path.exists():
        return b""
    if path.is_file():
        with path.open("rb") as file:
            if _MAGIC.startswith((content := file.read(_MAX_BYTES + 1))[: len(_MAGIC)]):
                return content
    raise ValueError(f"{path} is not a remembered target: name another file")


class TargetStore:
    """Mirrors the selected track in the file `path`, which a worker thread writes."""

    def __init__(self, path: Path, workers: ThreadGroup) -> None:
        self._path = path.resolve()
        self._initial_content = read_target_state(path)
        self._stored_track: Track | None = None
        self._stored_time = 0.0
        self._error_log = DeduplicatedErrorLog(str(path))
        self._writes: BoundedQueue[bytes] = BoundedQueue(1, lossless=False, workers=workers)
        workers.spawn("remember", self._run_writer, saves_data=True)

    def restore(self, tracks: TrackManager, frame_size: tuple[int, int]) -> Track | None:
        """Adds the stored target to `tracks`, if there is a valid one."""
        if not self._initial_content:
            return None
        try:
            header, payload = _FORMAT.unpack(self._initial_content)
            check_label(label := header.get(_LABEL_KEY))
            self._stored_track = tracks.restore(deserialize_target(payload)[0], frame_size, label)
        except (TypeError, ValueError) as error:
            log.warning("%s: %s; starting without it", self._path, error)
        return self._stored_track

    def update(self, tracks: TrackManager, timestamp_seconds: float) -> None:
        """Writes the file if the selection has changed, or if a refresh is due."""
        is_due = timestamp_seconds - self._stored_time > _REFRESH_SECONDS
        if tracks.selected is not self._stored_track or (is_due and self._is_visible()):
            self._stored_time = timestamp_seconds
            self._queue_write(tracks)

    def close(self, tracks: TrackManager) -> None:
        """Writes the final state, and stops the thread."""
        if tracks.selected is not self._stored_track or self._is_visible():
            self._queue_write(tracks)
        self._writes.close()

    def _is_visible(self) -> bool:
        return self._stored_track is not None and self._stored_track.result.state is State.TRACKING

    def _queue_write(self, tracks: TrackManager) -> None:
        self._stored_track = track = tracks.selected
        if track is None:
            self._writes.put(b"")
        else:
            self._writes.put(_FORMAT.pack({_LABEL_KEY: track.label}, tracks.serialize(track)))

    def _run_writer(self) -> None:
        """Replaces the file atomically, or deletes it if the content is empty."""
        temporary_path = self._path.with_name(f".{self._path.name}.new")
        while (content := self._writes.take()) is not None:
            try:
                if content:
                    with temporary_path.open("wb") as file:
                        file.write(content)
                        file.flush()
                        os.fsync(file.fileno())
                    temporary_path.replace(self._path)
                else:
                    self._path.unlink(missing_ok=True)
                self._error_log.clear_error()
            except OSError as error:
                self._error_log.log_error(f"{format_error(error)}; the target is not remembered")
