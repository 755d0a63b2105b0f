"""The weights file: its round trip, its released format, and the errors for invalid ones."""

from pathlib import Path

import pytest
from synthetic_scenes import BACKGROUND, START, create_box, create_warmed_up_tracker, render_scene

from edgetrack import Box, Tracker
from edgetrack.settings import FusionSettings
from edgetrack.tracking import weights
from edgetrack.tracking.boxes import compute_iou

BUNDLED_PATH = weights.WEIGHTS_DIRECTORY / "tracking.weights"
BUNDLED = weights.read_model(BUNDLED_PATH, weights.TRACKING)
FORMAT_2_PATH = Path(__file__).with_name("format-2.weights")  # written by the release


def replace_layer(index, **changes):
    layers, payload = BUNDLED.networks[0]
    layers = [layer._replace(**changes) if i == index else layer for i, layer in enumerate(layers)]
    return weights.pack_model(
        BUNDLED._replace(networks=[weights.QuantisedNetwork(layers, payload)])
    )


def test_model_after_round_trip_is_equal(tmp_path):
    (tmp_path / "copy").write_bytes(weights.pack_model(BUNDLED))
    assert weights.read_model(tmp_path / "copy", weights.TRACKING) == BUNDLED


def test_format_2_file_keeps_its_parameters():
    model = weights.read_model(FORMAT_2_PATH, weights.TRACKING)
    assert len(model.networks) == 1
    assert model.hyperparameters["velocity_decay"] == 0.85
    assert model.hyperparameters["reacquire_threshold_decay"] == 0.15
    assert sum(weight != 0 for weight in model.classifier_weights) > 400


def test_format_2_file_tracks_loses_and_reacquires():
    tracker = create_warmed_up_tracker("fusion", weights=FORMAT_2_PATH)
    assert [tracker.update(BACKGROUND).state for _ in range(40)][-1] == "lost"
    box, _, state = [tracker.update(render_scene((250, 150))) for _ in range(30)][-1]
    assert state == "tracking" and compute_iou(box, Box(*create_box((250, 150)))) > 0.7
    assert tracker.correct(render_scene(), create_box(START), force=True).state == "tracking"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an edgetrack weights file"),
        (BUNDLED_PATH.read_bytes()[:-9], "checksum"),
        (
            (weights.WEIGHTS_DIRECTORY / "pointing.weights").read_bytes(),
            "pointing, not for tracking",
        ),
        (weights.pack_model(BUNDLED._replace(classifier_weights=[1.0])), ""),
        (weights.pack_model(BUNDLED._replace(hyperparameters={})), ""),
        (weights.pack_model(BUNDLED._replace(networks=[])), ""),
        (replace_layer(0, channels=48), "bytes of weights"),
        (replace_layer(0, channels=-16), "cannot have -16 channels"),
        (replace_layer(0, channels="32"), "cannot have 32 channels"),
        (replace_layer(0, kernel_size=5), "no kernel 5"),
        (replace_layer(0, stride=1), "in a map of 32 cells"),
        (replace_layer(0, stage="trunk"), "unknown stage"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_rejected_with_its_name_and_cause(tmp_path, content, cause):
    (tmp_path / "mine.weights").write_bytes(content)
    with pytest.raises(ValueError, match=rf"mine\.weights: .*{cause}"):
        Tracker(settings=FusionSettings(weights=str(tmp_path / "mine.weights")))


def test_missing_file_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"mine\.weights: No such file"):
        Tracker(settings=FusionSettings(weights=tmp_path / "mine.weights"))
