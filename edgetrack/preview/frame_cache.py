"""Retains the frames that clients display, so that a command can refer to one of any age."""

import threading
import time
from dataclasses import dataclass, field

from edgetrack.sources.frame import Frame

_CLIENT_TIMEOUT_SECONDS = 30.0
_MAX_DISPLAYED_BYTES = 50_000_000
_MAX_CLIENT_HISTORY_BYTES, _MAX_TOTAL_HISTORY_BYTES = 50_000_000, 100_000_000
_MIN_CLIENTS, _MAX_CLIENTS = 2, 24
_MIN_HISTORY_FRAMES, _MAX_HISTORY_FRAMES = 4, 60


@dataclass(slots=True)
class _Client:
    last_request_time: float = 0.0
    frames: list[Frame] = field(default_factory=list)  # Sent to the client, oldest first.
    history: list[Frame] = field(default_factory=list)  # A subsample of those after `frames[0]`.

    def drop_history_frame(self) -> None:
        """Drops the frame that leaves the smallest gap, so the spacing stays even."""
        indices = [self.frames[0].index, *(frame.index for frame in self.history)]
        gaps = [after - before for before, after in zip(indices, indices[2:], strict=False)]
        del self.history[gaps.index(min(gaps))]


class FrameCache:
    """Also keeps each client's history of later frames, for replaying a command to the present.

    Histories are separate, so a client that has frozen a frame or disconnected does not thin out
    another's. Frames are shared and never copied. With no client, nothing is retained.
    """

    def __init__(self) -> None:
        self._clients: dict[str, _Client] = {}  # In the order of their last request.
        self._lock = threading.Lock()

    def retain_frames(
        self, client_id: str, sent_frame: Frame | None, displayed_index: int | None
    ) -> None:
        """Retains the last two frames sent to this client, and the one that it displays."""
        with self._lock:
            client = self._clients[client_id] = self._clients.pop(client_id, _Client())
            frames = client.frames
            if sent_frame is not None and all(sent_frame.index != old.index for old in frames):
                frames = [*frames, sent_frame]
            client.frames = [old for old in frames[:-2] if old.index == displayed_index]
            client.frames += frames[-2:]
            client.last_request_time = time.monotonic()
            while len(self._clients) > _MAX_CLIENTS or (
                len(self._clients) > _MIN_CLIENTS
                and sum(frame.nbytes for frame in self._get_sent_frames().values())
                > _MAX_DISPLAYED_BYTES
            ):
                del self._clients[next(iter(self._clients))]

    def extend_history(self, frame: Frame) -> None:
        """Appends the latest frame to each client's history, within the memory limits."""
        if not self._clients:
            return
        with self._lock:
            expiry_time = time.monotonic() - _CLIENT_TIMEOUT_SECONDS
            self._clients = {
                client_id: client
                for client_id, client in self._clients.items()
                if client.last_request_time > expiry_time
            }
            capacity = _MAX_CLIENT_HISTORY_BYTES // frame.nbytes
            capacity = min(max(capacity, _MIN_HISTORY_FRAMES), _MAX_HISTORY_FRAMES)
            clients = [client for client in self._clients.values() if client.frames]
            for client in clients:
                first_index = client.frames[0].index
                client.history = [
                    later for later in (*client.history, frame) if later.index > first_index
                ]
                while len(client.history) > capacity:
                    client.drop_history_frame()
            # Over the total limit, the client with the oldest frame loses history first.
            for client in sorted(clients, key=lambda client: client.frames[0].index):
                while (
                    len(client.history) > _MIN_HISTORY_FRAMES
                    and len(self._get_history_frames()) * frame.nbytes > _MAX_TOTAL_HISTORY_BYTES
                ):
                    client.drop_history_frame()

    def get_frames_from(self, frame_index: int | None) -> list[Frame]:
        """Returns that frame and the retained ones after it, or [] if no client was sent it."""
        with self._lock:
            sent_frames = self._get_sent_frames()
            if frame_index is None or frame_index not in sent_frames:
                return []
            frames = self._get_history_frames() | sent_frames
            return [frames[index] for index in sorted(frames) if index >= frame_index]

    def _get_sent_frames(self) -> dict[int, Frame]:
        return {frame.index: frame for client in self._clients.values() for frame in client.frames}

    def _get_history_frames(self) -> dict[int, Frame]:
        return {frame.index: frame for client in self._clients.values() for frame in client.history}
