"""The identity metrics IDF1, IDP and IDR (Ristani et al., 2016), by MOTChallenge's protocol."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgetrack.evaluation.mot_annotations import Annotations
from edgetrack.evaluation.mot_dataset import MotSequence
from edgetrack.evaluation.mot_runner import (
    ORACLE_MIN_VISIBILITY,
    MultiObjectTracker,
    Tracks,
    run_mot_tracker,
)
from edgetrack.evaluation.sot_metrics import Floats, compute_ious

MAX_TARGETS = 32
_MATCH_IOU = 0.5


class IdentityMetrics(NamedTuple):
    true_positive_count: int  # boxes that match their object under the best assignment of ids
    reported_count: int
    ground_truth_count: int
    mean_ms: float  # per frame, including `observe`

    @property
    def idf1(self) -> float:
        return 2 * self.true_positive_count / max(self.reported_count + self.ground_truth_count, 1)

    @property
    def idp(self) -> float:
        return self.true_positive_count / max(self.reported_count, 1)

    @property
    def idr(self) -> float:
        return self.true_positive_count / max(self.ground_truth_count, 1)


def compute_identity_metrics(
    tracker: MultiObjectTracker,
    sequence: MotSequence,
    detector: str = "oracle",
    min_visibility: float = ORACLE_MIN_VISIBILITY,
) -> IdentityMetrics:
    """Scores the output of `run_mot_tracker` by `score_tracks`."""
    tracks = run_mot_tracker(tracker, sequence, detector)
    return score_tracks(tracks, sequence.annotations, min_visibility)


def score_tracks(
    tracks: Tracks, annotations: Annotations, min_visibility: float
) -> IdentityMetrics:
    """Matches boxes at an IoU of 0.5. With a `min_visibility` of 0, the result is TrackEval's.

    An object under `min_visibility` (0 to 1) is not scored, nor is a box that matches only those.
    """
    is_scored = annotations.is_target & (annotations.visibilities >= min_visibility)
    is_occluded = annotations.is_target & ~is_scored
    match_counts: Counter[tuple[int, int]] = Counter()  # keyed by object id and track id
    reported_count = 0
    for frame_index in np.unique(tracks.frame_indices):
        object_rows = np.flatnonzero(annotations.frame_indices == frame_index)
        track_rows = np.flatnonzero(tracks.frame_indices == frame_index)
        ious = compute_ious(annotations.boxes[object_rows, None], tracks.boxes[track_rows])
        ious[ious < _MATCH_IOU] = 0
        is_reported = ~_match_distractors(ious, annotations.is_distractor[object_rows])
        matches = (ious > 0) & is_scored[object_rows, None] & is_reported
        is_reported &= matches.any(axis=0) | ~ious[is_occluded[object_rows]].any(axis=0)
        reported_count += int(is_reported.sum())
        rows, columns = np.nonzero(matches)
        object_ids = annotations.object_ids[object_rows[rows]].tolist()
        track_ids = tracks.track_ids[track_rows[columns]].tolist()
        match_counts.update(zip(object_ids, track_ids, strict=True))
    return IdentityMetrics(
        _count_true_positives(match_counts), reported_count, int(is_scored.sum()), tracks.mean_ms
    )


def compute_combined_idf1(metrics: Iterable[IdentityMetrics]) -> float:
    """Returns the IDF1 of the summed counts of several sequences, as benchmarks report it."""
    return IdentityMetrics(*np.sum(list(metrics), axis=0).tolist()).idf1


def _solve_assignment(weights: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Returns the row and column indices of the maximum-weight one-to-one assignment."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(weights, maximize=True)
    return rows, columns


def _match_distractors(ious: Floats, is_distractor: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For `ious` of shape (objects, tracks), marks the tracks that are assigned to a distractor."""
    rows, columns = _solve_assignment(ious)
    mask = np.zeros(ious.shape[1], np.bool_)
    mask[columns] = is_distractor[rows] & (ious[rows, columns] > 0)
    return mask


def _count_true_positives(match_counts: Counter[tuple[int, int]]) -> int:
    if not match_counts:
        return 0
    indices = [np.unique(ids, return_inverse=True)[1] for ids in zip(*match_counts, strict=True)]
    weights = np.zeros([axis_indices.max() + 1 for axis_indices in indices])
    weights[tuple(indices)] = list(match_counts.values())
    return int(weights[_solve_assignment(weights)].sum())
