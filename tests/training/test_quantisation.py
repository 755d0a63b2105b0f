"""The core's int8 networks against the float model, on real video."""

import numpy as np
import pytest
import torch
from core_probes import nn as probes

from edgetrack.tracking import weights
from edgetrack.training import model
from edgetrack.training.fine_tuning import TRACKING_TASKS, export_network, load_dataset
from edgetrack.training.quantisation import dequantise_network
from edgetrack.training.samples import TRUE_BOX
from edgetrack_core.nn.network import Network

BUNDLED = weights.read_model(weights.WEIGHTS_DIRECTORY / "tracking.weights", weights.TRACKING)


@pytest.fixture(scope="module")
def dataset(sequences_by_name):
    return load_dataset(sequences_by_name.get_available(["dog", "libby", "parkour"], min_count=3))


@pytest.fixture(scope="module", params=range(len(BUNDLED.networks)))
def network_index(request):
    return request.param


@pytest.fixture(scope="module")
def task(network_index):
    return list(TRACKING_TASKS.values())[network_index]


@pytest.fixture(scope="module")
def groups(dataset, task):
    sampler = task.sampler_type(dataset, 0, use_synthetic_data=False)
    return [sampler.sample_group() for _ in range(12)]


@torch.no_grad()
def assert_networks_agree(network, core_network, group):
    anchor, target = group.labels[:2, TRUE_BOX]
    cell = np.rint((target[:2] - model.ORIGIN) / network.stride).astype(int).tolist()
    actual = probes.run_network(core_network, group.inputs[0], anchor, group.inputs[1], *cell)
    inputs = model.dequantise_inputs(torch.tensor(group.inputs[:2]))
    features, embedding = network.extract_features(inputs)
    template = network.pool_template(embedding[:1], torch.tensor(anchor[None]))
    parts = model.normalise_vectors(template.repeat(1, 2, 1), 2)
    scores, head_input = network.correlate(inputs[1:], features[1:], embedding[1:], parts)
    [window] = model.gather_windows(head_input, (torch.tensor([cell]), network.window_size))
    outputs = network.run_head(window)[0, 0].numpy()

    assert (
        np.std((actual["embedding"] - 64.0) / 128 - embedding[1].permute(1, 2, 0).numpy()) < 0.015
    )
    assert np.std(actual["template"] - template[0].numpy()) < 0.015
    assert np.std(actual["scores"] - scores[0].numpy()) < 0.3
    centre = np.multiply(cell, network.stride) + model.ORIGIN + outputs[:2] / 4 * anchor[2:]
    box, prediction = [*centre, *np.exp(outputs[2:4] / 4) * anchor[2:]], actual["prediction"]
    np.testing.assert_allclose([prediction["box"][key] for key in "xywh"], box, rtol=0.04, atol=0.5)
    assert prediction["presence_logit"] == pytest.approx(outputs[model.PRESENCE], abs=0.6)
    assert prediction["iou_logit"] == pytest.approx(outputs[model.IOU], abs=0.1)


def test_dequantised_network_agrees_with_core(network_index, groups):
    quantised = BUNDLED.networks[network_index]
    for group in groups:
        assert_networks_agree(dequantise_network(quantised), Network(*quantised), group)


def test_exported_network_with_batch_norm_agrees_with_core(dataset, task, network_index, groups):
    torch.manual_seed(0)
    network = model.SiameseNetwork((model.LOCATOR, model.REFINER)[network_index])
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.2)
            layer.running_var.uniform_(0.3, 1)
    core_network = Network(*export_network(network, task, dataset))
    for group in groups:
        assert_networks_agree(network, core_network, group)


def test_region_of_interest_gives_prediction_of_full_search(network_index, groups):
    network = Network(*BUNDLED.networks[network_index])
    for group, cell in zip(groups, [(8, 8), (0, 0), (15, 2), (4, 11), (12, 15)], strict=False):
        column, row = (index * network.map_size // 16 for index in cell)
        arguments = network, group.inputs[0], group.labels[0], group.inputs[1], column, row
        full, partial = (probes.run_network(*arguments, is_full) for is_full in (True, False))
        assert partial["prediction"] == full["prediction"]
