"""Objects that have been detected, but have no track yet. They use no core and no slot."""

from collections.abc import Sequence

from edgetrack.tracking.association import associate_tentative_tracks
from edgetrack.tracking.detection_history import DetectionHistory
from edgetrack.tracking.detections import Detection

_TIMEOUT_SECONDS = 0.75  # since the last matched detection
_MAX_COUNT = 256


def update_tentative_tracks(
    previous: Sequence[DetectionHistory], detections: Sequence[Detection], timestamp: float
) -> list[DetectionHistory]:
    """Returns the tentative tracks after `detections`, made at `timestamp` seconds.

    Those that were matched or started come first, in the order of `detections`.
    """
    detections = detections[:_MAX_COUNT]
    pairs = associate_tentative_tracks(previous, detections, timestamp)
    matches = {detection_index: previous[index] for index, detection_index in pairs.items()}
    detected = []
    for index, detection in enumerate(detections):
        if index in matches:
            matches[index].add_hit(detection, detection.box, timestamp)
        detected.append(matches.get(index) or DetectionHistory(detection, timestamp))
    missed = [history for history in previous if history not in matches.values()]
    for history in missed:
        history.miss_count += 1
    recent = [h for h in missed if timestamp - h.last_hit_time <= _TIMEOUT_SECONDS]
    return [*detected, *recent][:_MAX_COUNT]
