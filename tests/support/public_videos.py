"""Finds the benchmarks' videos by name, as they are downloaded or as the project's copies."""

import numpy as np
import pytest

from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.sequence import Sequence
from edgetrack.sources.image_sequence import list_image_paths, read_image


class PublicVideos:
    """Names keep their case: OTB has a Dog, and DAVIS a dog."""

    def __init__(self, directory):
        self._directory = directory

    def __getitem__(self, name):
        [video] = self.get_available([name], min_count=1)
        return video

    def get_available(self, names, min_count):
        """Returns the existing sequences of `names`. Skips the test if fewer than `min_count`."""
        sequences = {name: self._find_sequence(name) for name in names}
        missing = [name for name, video in sequences.items() if video is None]
        if len(sequences) - len(missing) < min_count:
            pytest.skip(
                f"needs {min_count - len(sequences) + len(missing)} more of these videos in "
                f"{self._directory} (see docs/development.md): {', '.join(missing)}"
            )
        return [video for video in sequences.values() if video is not None]

    def _find_sequence(self, name):
        for depth in range(3):
            for ground_truth in self._directory.glob("*/" * depth + f"{name}/groundtruth_rect.txt"):
                return find_sequences(ground_truth.parent)[0]
            for mask_directory in self._directory.glob("*/" * depth + f"Annotations/480p/{name}"):
                images = list_image_paths(mask_directory.parents[2] / "JPEGImages/480p" / name)
                ground_truth = [
                    _compute_mask_box(mask_directory / f"{image.stem}.png") for image in images
                ]
                return Sequence("davis", name, images, 0, np.array(ground_truth, float))
        return None


def _compute_mask_box(mask):
    """DAVIS has masks, not boxes. An empty one means that the target is absent."""
    rows, columns = np.nonzero(read_image(mask).any(axis=2))
    if not len(rows):
        return [np.nan] * 4
    return [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
