"""The edit history, and its append-only file: JSON Lines, synced before an edit takes effect."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from msgspec import Struct, field, structs

from edgetrack.protocol.messages import Rectangle
from edgetrack.runtime.editor.keyframes import Action, Operation

_FINGERPRINT_BYTES = 1 << 20


class _StoredOperation(Struct, omit_defaults=True):
    """An `Operation` under its stored keys, which must not change."""

    action: Action = field(name="action")
    target_id: int = field(name="target")
    frame_index: int = field(name="frame")
    timestamp_seconds: float = field(name="video_time")
    box: Rectangle | None = field(name="box", default=None)
    label: str | None = field(name="label", default=None)


class _Entry(Struct):
    version: Literal[1] = field(name="v")
    type: Literal["edit", "undo", "redo"] = field(name="type")
    operations: list[_StoredOperation] = field(name="operations", default_factory=list)


class EditJournal:
    """A stack of edits with undo and redo. It is held in memory until `open_file` is called."""

    def __init__(self) -> None:
        self.start_operations: list[Operation] = []  # Includes undone ones: no id is reused.
        self._applied_edits: list[Sequence[Operation]] = []
        self._undone_edits: list[Sequence[Operation]] = []
        self._file: BinaryIO | None = None
        self._unsaved_lines = b""

    @property
    def can_undo(self) -> bool:
        return bool(self._applied_edits)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone_edits)

    def get_operations(self) -> Iterator[Operation]:
        """Yields the operations of the edits that are in effect, oldest first."""
        return chain.from_iterable(self._applied_edits)

    def open_file(self, path: Path) -> None:
        """Locks and loads the file at `path`, which is created if it does not exist.

        Raises OSError if it cannot be opened, and ValueError if it is in use or invalid.
        """
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = file = path.open("a+b", buffering=0)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file = None
            file.close()
            raise ValueError(f"another runner is editing this video: it has {path} open") from None
        content = path.read_bytes()
        *lines, incomplete_line = content.split(b"\n")
        for line_number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    self._apply_entry(msgspec.json.decode(line, type=_Entry))
            except (msgspec.DecodeError, ValueError, IndexError) as error:
                raise ValueError(f"{path}: line {line_number} is not an edit: {error}") from None
        # A power failure can leave part of an edit, which was never confirmed.
        file.truncate(len(content) - len(incomplete_line))

    def close(self) -> None:
        """Unlocks the file, and deletes it if it is empty."""
        if self._file is not None:
            with self._file as file:
                if os.fstat(file.fileno()).st_size == 0:
                    Path(file.name).unlink(missing_ok=True)

    def add_edit(self, operations: Sequence[Operation], *, defers_saving: bool = False) -> None:
        """Adds one undoable edit. Raises OSError, and changes nothing, if it cannot be saved.

        If it `defers_saving`, it is written only together with a later entry.
        """
        entry = _Entry(1, "edit", [_StoredOperation(*item) for item in operations])
        if defers_saving:
            self._unsaved_lines += msgspec.json.encode(entry) + b"\n"
            self._apply_entry(entry)
        else:
            self._commit_entry(entry)

    def undo(self) -> None:
        """Reverts the last edit. Raises ValueError if there is none."""
        if not self.can_undo:
            raise ValueError("there is no edit to undo")
        self._commit_entry(_Entry(1, "undo"))

    def redo(self) -> None:
        """Reapplies the last reverted edit. Raises ValueError if there is none."""
        if not self.can_redo:
            raise ValueError("there is no edit to redo")
        self._commit_entry(_Entry(1, "redo"))

    def _commit_entry(self, entry: _Entry) -> None:
        if (file := self._file) is not None:
            size = file.seek(0, os.SEEK_END)
            lines = self._unsaved_lines + msgspec.json.encode(entry) + b"\n"
            try:
                while lines:
                    lines = lines[file.write(lines) :]
                os.fsync(file.fileno())
            except OSError as error:
                file.truncate(size)
                raise OSError(f"cannot save the edit in {file.name}: {error.strerror}") from None
        self._unsaved_lines = b""
        self._apply_entry(entry)

    def _apply_entry(self, entry: _Entry) -> None:
        if entry.type == "undo":
            self._undone_edits.append(self._applied_edits.pop())
        elif entry.type == "redo":
            self._applied_edits.append(self._undone_edits.pop())
        else:
            operations = [Operation(*structs.astuple(item)) for item in entry.operations]
            self.start_operations += (item for item in operations if item.action is Action.START)
            self._applied_edits.append(operations)
            self._undone_edits.clear()


def get_journal_path(video_name: str, input_paths: Sequence[Path], settings: object) -> Path:
    """Returns the journal's path in the user's state directory.

    Its hash covers the location and content of `input_paths` (the video and any log), and
    `settings`: the JSON-serialisable options that change the meaning of a box, a time or an id.
    """
    digest = hashlib.sha256(json.dumps(settings).encode())
    for path in input_paths:
        digest.update(bytes(path.resolve()) + b"\0")
        if path.is_file():
            with path.open("rb") as file:
                digest.update(b"%d\0" % path.stat().st_size + file.read(_FINGERPRINT_BYTES))
    state_directory = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    file_name = f"{video_name[:40]}-{digest.hexdigest()[:16]}.jsonl"
    return state_directory / "edgetrack" / "edits" / file_name
