"""Shortens a result's `targets` list to the size that a transport can deliver in time."""

from msgspec import structs

from edgetrack.protocol.messages import Message, encode


class ResultTruncator:
    """Lists the selected target first, and the others round-robin over successive results."""

    def __init__(self) -> None:
        self._last_listed_id = 0

    def truncate_json(self, message: Message, json: bytes, max_bytes: float) -> bytes:
        """Return `json`, the encoding of `message`, or a version of at most `max_bytes`.

        The top-level fields are always complete, even if they alone exceed `max_bytes`.
        """
        if len(json) <= max_bytes or not message.targets:
            return json
        tracks = sorted(
            message.targets,
            key=lambda track: (
                track.target != message.target,
                track.target <= self._last_listed_id,
                track.target,
            ),
        )
        byte_count = len(encode(structs.replace(message, targets=[], omitted_targets=len(tracks))))
        listed_tracks = []
        for track in tracks:
            byte_count += len(encode(track)) + len(b",")
            if byte_count > max_bytes:
                break
            listed_tracks.append(track)
            if track.target != message.target:
                self._last_listed_id = track.target
        omitted_count = len(tracks) - len(listed_tracks)
        return encode(
            structs.replace(message, targets=listed_tracks, omitted_targets=omitted_count)
        )
