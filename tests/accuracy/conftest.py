import json
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def scores():
    """The committed scores of the test sequences, by name."""
    return json.loads(Path(__file__).with_name("scores.json").read_text())


@pytest.fixture(scope="session")
def test_sequences(sequences_by_name, scores):
    """Those that are available."""
    return sequences_by_name.get_available(scores, min_count=5)


@pytest.fixture(scope="session")
def sampling_margin(test_sequences, scores):
    """Two standard errors of a mean over the available sequences, in standard deviations between
    sequences. It is 0 when none is missing."""
    return 2 * (1 / len(test_sequences) - 1 / len(scores)) ** 0.5
