"""Derives life-cycle and zone events from the stream of results."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct

from edgetrack.protocol.messages import Message, Rectangle, TrackResult, get_track_results
from edgetrack.protocol.zones import Zone, ZoneMap


class Event(Struct, kw_only=True):
    """A change in one target's state. docs/messages.md defines the fields."""

    v: int = 1
    event: str  # start, lost, found, end, enter or leave
    target: int
    label: str | None
    frame: int
    time: float
    box: Rectangle | None
    box_frame: int
    score: float
    zone: str | None = None


@dataclass(slots=True)
class AnnouncedTrack:
    """A target that has had its `start` event."""

    observation: TrackResult  # From the last frame in which it was observed.
    observation_frame: int
    label: str | None
    is_present: bool = True
    zone_names: Sequence[str] = ()


class EventGenerator:
    """A target is present while it has a box that is in none of the ignored `zones`."""

    def __init__(self, zones: Sequence[Zone] = ()) -> None:
        self.tracks: dict[int, AnnouncedTrack] = {}
        self._zone_map = ZoneMap(zones)
        self._zone_names: dict[int, list[str]] = {}  # By target id, with the ignored zones.
        self._frame_index = -1
        self._time = 0.0

    def generate_events(self, message: Message) -> list[Event]:
        """Return the events since the previous message. `no_signal` generates none."""
        if message.state == "no_signal":
            return []
        self._frame_index, self._time = message.frame, message.time
        results = get_track_results(message)
        self._zone_names = {
            result.target: self._zone_map.find_zones(
                result.box, message.size, self._zone_names.get(result.target, ())
            )
            for result in results
            if result.box is not None
        }
        events = list(self._end_tracks(self.tracks.keys() - {result.target for result in results}))
        for result in results:
            events += self._update_track(result)
        return events

    def generate_exit_events(self) -> list[Event]:
        """Return the events that end every target, for when the runner stops."""
        self._time = round(time.time(), 4)
        return list(self._end_tracks(set(self.tracks)))

    def _end_tracks(self, target_ids: set[int]) -> Iterator[Event]:
        for target_id in sorted(target_ids):
            track = self.tracks.pop(target_id)
            yield from self._update_zones(track, ())
            yield self._create_event("end", track)

    def _update_track(self, result: TrackResult) -> Iterator[Event]:
        track, zone_names = self.tracks.get(result.target), self._zone_names.get(result.target)
        if track is not None:
            track.label = result.label
        if zone_names is None or not self._zone_map.ignored_names.isdisjoint(zone_names):
            if track is not None and track.is_present:
                track.is_present = False
                yield from self._update_zones(track, ())
                yield self._create_event("lost", track)
            return
        if track is None:
            track = AnnouncedTrack(result, self._frame_index, result.label)
            self.tracks[result.target] = track
            yield self._create_event("start", track)
        elif track.is_present and result.state != "tracking":
            return  # A predicted box neither enters nor leaves a zone.
        track.observation, track.observation_frame = result, self._frame_index
        if not track.is_present:
            track.is_present = True
            yield self._create_event("found", track)
        yield from self._update_zones(track, zone_names)

    def _update_zones(self, track: AnnouncedTrack, zone_names: Sequence[str]) -> list[Event]:
        previous_names, track.zone_names = track.zone_names, zone_names
        changes = [("leave", name) for name in previous_names if name not in zone_names]
        changes += [("enter", name) for name in zone_names if name not in previous_names]
        return [self._create_event(event_type, track, name) for event_type, name in changes]

    def _create_event(
        self, event_type: str, track: AnnouncedTrack, zone_name: str | None = None
    ) -> Event:
        observation = track.observation
        return Event(
            event=event_type,
            target=observation.target,
            label=track.label,
            frame=self._frame_index,
            time=self._time,
            box=observation.box,
            box_frame=track.observation_frame,
            score=observation.confidence if observation.score is None else observation.score,
            zone=zone_name,
        )
