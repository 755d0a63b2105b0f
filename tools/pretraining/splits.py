"""Which annotated videos are for training, for validation and for testing."""

from pathlib import Path

from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.sequence import Sequence

VALIDATION_NAMES = frozenset(Path(__file__).with_name("validation.txt").read_text().split())
MOT_TRAINING_NAMES = ("mot16_11", "mot15_KITTI-17")
MOT_CALIBRATION_NAMES = ("mot15_TUD-Stadtmitte", "pets09_S3-MF1", "mot15_TUD-Campus")


def split_sequences(data_directory: Path) -> dict[str, list[Sequence]]:
    """The sequences of "training", "validation" and "test". `hard/` is for testing too."""
    test_names = {Path(line).name for line in (data_directory / "test.txt").read_text().split()}
    splits: dict[str, list[Sequence]] = {"training": [], "validation": [], "test": []}
    for directory in ("sequences", "more"):
        for sequence in find_sequences(data_directory / directory):
            split = "validation" if sequence.name in VALIDATION_NAMES else "training"
            splits["test" if sequence.name in test_names else split].append(sequence)
    return splits
