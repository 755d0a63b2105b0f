"""Home Assistant's MQTT discovery: the entities' configuration, counts and snapshots."""

import re
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from edgetrack.protocol.events import AnnouncedTrack, Event
from edgetrack.protocol.messages import Rectangle, encode
from edgetrack.protocol.zones import Zone
from edgetrack.sinks.mqtt.connection import Connection
from edgetrack.sources.frame import Frame
from edgetrack.utils.log import log
from edgetrack.video.snapshot import encode_snapshot

_DISCOVERY_PREFIX = "homeassistant"
# Labels can come from commands, and each counter leaves two retained messages on the broker.
MAX_COUNTER_COUNT = 512
_MAX_SNAPSHOT_FRAMES = 4
_EVENT_TYPES = ("start", "lost", "found", "end", "enter", "leave")
_AVAILABILITY_TEMPLATE = (
    "{{ 'online' if value_json.status == 'online' and value_json.state != 'no_signal'"
    " else 'offline' }}"
)


class _CounterKey(NamedTuple):
    """Selects the targets to count. None matches every zone, or every label."""

    zone: str | None
    label: str | None

    @property
    def object_id(self) -> str:
        parts = [f"{field}-{_slugify(name)}" for field, name in self._asdict().items() if name]
        return "-".join(parts) or "all"

    @property
    def display_name(self) -> str:
        return " ".join(filter(None, (self.zone, self.label or "target")))


def _slugify(name: str) -> str:
    """Return an identifier that is safe in a topic and a template, and unique to `name`."""
    slug = re.sub(r"[^A-Za-z0-9]", "_", name)
    return slug if slug == name and "_" not in name else f"{slug}_{zlib.crc32(name.encode()):08x}"


class HomeAssistantPublisher:
    """Publishes one device, identified by `topic_prefix`.

    The entities for `labels` and `zones` exist from the start, and those for any other label from
    its first target. The frame loop calls `update_state`, and the MQTT thread the other methods.
    """

    def __init__(self, topic_prefix: str, labels: Sequence[str], zones: Sequence[Zone]) -> None:
        self._topic_prefix = topic_prefix
        self._node_id = f"edgetrack-{_slugify(topic_prefix)}"
        zone_names = [zone.name for zone in zones if not zone.ignore]
        keys = _list_counter_keys(zone_names, labels)[:MAX_COUNTER_COUNT]
        self._counts = dict.fromkeys(keys, 0)  # Replaced as a whole, so it needs no lock.
        self._published_counts: dict[_CounterKey, int] = {}
        self._has_logged_limit = False
        self._snapshots: deque[tuple[Frame, list[Rectangle]]] = deque(maxlen=_MAX_SNAPSHOT_FRAMES)

    def update_state(
        self, tracks: Iterable[AnnouncedTrack], events: Sequence[Event], frame: Frame | None
    ) -> None:
        """Count the present `tracks`, and queue a snapshot of `frame` for each `start` event."""
        present_counts = Counter(
            key
            for track in tracks
            if track.is_present
            for key in _list_counter_keys(track.zone_names, [track.label] if track.label else [])
        )
        counts = dict.fromkeys(self._counts, 0)
        for key, count in present_counts.items():
            if key in counts or len(counts) < MAX_COUNTER_COUNT:
                counts[key] = count
            elif not self._has_logged_limit:
                self._has_logged_limit = True
                log.warning("Home Assistant: new labels exceed %d counters", MAX_COUNTER_COUNT)
        self._counts = counts
        boxes = [event.box for event in events if event.event == "start" and event.box]
        if boxes and frame is not None:
            self._snapshots.append((frame, boxes))

    def publish_device(self, connection: Connection) -> None:
        """Publish everything to a new connection, since the broker may have restarted."""
        self._published_counts = {}
        self._publish_entity(
            connection,
            "image",
            "snapshot",
            name="snapshot",
            image_topic=f"{self._topic_prefix}/snapshot",
            content_type="image/jpeg",
        )
        self._publish_entity(
            connection,
            "event",
            "event",
            name="event",
            state_topic=f"{self._topic_prefix}/event",
            event_types=_EVENT_TYPES,
            value_template="{{ dict(value_json, event_type=value_json.event) | to_json }}",
        )
        self.publish_changes(connection)

    def publish_changes(self, connection: Connection) -> None:
        """Publish the queued snapshots, the counts if they changed, and any new entities."""
        while self._snapshots:
            frame, boxes = self._snapshots.popleft()
            for box in boxes:
                connection.publish("snapshot", encode_snapshot(frame, box), retain=True)
        if (counts := self._counts) == self._published_counts:
            return
        # One message holds all counts, so those of an earlier run's labels are reset too.
        payload = encode({key.object_id: count for key, count in counts.items()})
        connection.publish("counts", payload, retain=True)
        for key in counts:
            if key not in self._published_counts:
                self._publish_counter(connection, key)
        self._published_counts = counts

    def _publish_counter(self, connection: Connection, key: _CounterKey) -> None:
        count_expression = f"value_json.get('{key.object_id}', 0)"
        state_topic = f"{self._topic_prefix}/counts"
        self._publish_entity(
            connection,
            "sensor",
            f"{key.object_id}-count",
            name=f"{key.display_name} count",
            state_topic=state_topic,
            state_class="measurement",
            value_template=f"{{{{ {count_expression} }}}}",
        )
        self._publish_entity(
            connection,
            "binary_sensor",
            f"{key.object_id}-occupancy",
            name=f"{key.display_name} occupancy",
            state_topic=state_topic,
            device_class="occupancy",
            value_template=f"{{{{ 'ON' if {count_expression} else 'OFF' }}}}",
        )

    def _publish_entity(
        self, connection: Connection, component: str, object_id: str, **config: Any
    ) -> None:
        config |= {
            "unique_id": f"{self._node_id}-{object_id}",
            "availability_topic": f"{self._topic_prefix}/status",
            "availability_template": _AVAILABILITY_TEMPLATE,
            "device": {
                "identifiers": [self._node_id],
                "name": self._topic_prefix,
                "model": "edgetrack",
            },
            "origin": {"name": "edgetrack"},
        }
        topic = f"{_DISCOVERY_PREFIX}/{component}/{self._node_id}/{object_id}/config"
        connection.publish_to_topic(topic, encode(config), retain=True)


def _list_counter_keys(zone_names: Sequence[str], labels: Sequence[str]) -> list[_CounterKey]:
    """Labels are case-insensitive, as in `--labels`."""
    folded_labels = [None, *(label.casefold() for label in labels)]
    return [_CounterKey(zone, label) for label in folded_labels for zone in (None, *zone_names)]
