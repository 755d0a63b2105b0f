"""The weights file: its networks' layers and weights, and the parameters fitted with them."""

import functools
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from edgetrack.tracking.container_format import ContainerFormat, Header
from edgetrack_core.fusion.workspace import Workspace
from edgetrack_core.nn.network import Network

WEIGHTS_DIRECTORY = Path(__file__).parent
TRACKING, POINT_PROMPT = "tracking", "pointing"  # the stored model types, and the bundled files

# Stored keys, and the fields of the core's `Hyperparameters`.
_HYPERPARAMETER_KEYS = {
    "momentum": "momentum",
    "drag": "velocity_decay",
    "doubt": "full_search_response_ratio",
    "response_weight": "response_weight",
    "distance_cost": "distance_cost",
    "position_gain": "position_gain",
    "size_gain": "size_gain",
    "shape_gain": "shape_gain",
    "report_gain": "output_gain",
    "keyframe_margin": "keyframe_margin",
    "max_alignment_residual": "max_alignment_residual",
    "max_keyframe_age": "max_keyframe_age",
    "refinement_budget": "refinement_budget",
    "refinement_change": "refinement_change",
    "verification_threshold": "verification_threshold",
    "refinement_gain": "refinement_gain",
    "refinement_track_gain": "refinement_track_gain",
    "refinement_decay": "refinement_decay",
    "refinement_full_size": "refinement_full_size",
    "colour_rate": "colour_rate",
    "recent_rate": "dynamic_template_rate",
    "refiner_template_rate": "refiner_template_rate",
    "relaxation_rate": "relaxation_rate",
    "keep": "keep_threshold",
    "regain": "reacquire_threshold",
    "follow": "candidate_threshold",
    "jump_cost": "jump_penalty",
    "absence_penalty": "absence_penalty",
    "patience": "reacquire_threshold_decay",
    "twin": "distractor_reject_threshold",
    "sure": "update_threshold",
    "wariness": "discontinuity_update_penalty",
    "confidence_logit_weight": "confidence_logit_weight",
    "confidence_surprisal_weight": "confidence_surprisal_weight",
    "confidence_bias": "confidence_bias",
}
_LAYER_KEYS = "stage", "channels", "kernel_size", "stride"


class Layer(NamedTuple):
    """See `edgetrack_core/nn/network.pxd`."""

    stage: str
    channels: int
    kernel_size: int
    stride: int


class QuantisedNetwork(NamedTuple):
    layers: Sequence[Layer]
    payload: bytes  # each layer's int8 weights, then its float32 scales and biases


class Model(NamedTuple):
    """A file's content. A tracking model has the locator, then optionally the refiner."""

    model_type: str
    networks: Sequence[QuantisedNetwork]
    hyperparameters: Mapping[str, float] = {}
    classifier_weights: Sequence[float] = ()


class Weights(NamedTuple):
    """A model, loaded into the core."""

    network: Network
    refiner: Network | None
    hyperparameters: Mapping[str, float]
    classifier_weights: Sequence[float]


def _upgrade_version_2(header: Header) -> Header:
    """Version 2 has one network of fixed layers, and 32 classifier features where 3 has 44."""
    layers = [
        ("backbone", 32, 3, 2),
        ("skip", 32, 2, 2),
        ("backbone", 32, 3, 1),
        ("embedding", 32, 1, 1),
        *(("neck", 32, kernel_size, 1) for kernel_size in (1, 3, 3)),
        ("score", 16, 1, 1),
        ("head", 64, 1, 1),
        *(("head", channels, 3, 1) for channels in (64, 96, 128)),
        ("output", 16, 1, 1),
    ]
    stored_layers = [dict(zip(_LAYER_KEYS, layer, strict=True)) for layer in layers]
    header = header | {"networks": [{"layers": stored_layers, "offset": 0}]}
    if parameters := header["fitted"]:
        weights = parameters["judge"]
        rows = [weights[:33], *(weights[i : i + 34] for i in range(33, len(weights), 34))]
        defaults = dict.fromkeys(_HYPERPARAMETER_KEYS, 0) | {"confidence_logit_weight": 1}
        header["fitted"] = {
            "tuning": defaults | parameters["tuning"],
            "judge": [weight for row in rows for weight in row[:32] + 12 * [0] + row[32:]],
        }
    return header


_FORMAT = ContainerFormat("weights file", b"ETWEIGHT", 3, 16 << 20, (_upgrade_version_2,))


def pack_model(model: Model) -> bytes:
    networks, payload = [], b""
    for network in model.networks:
        layers = [dict(zip(_LAYER_KEYS, layer, strict=True)) for layer in network.layers]
        networks.append({"layers": layers, "offset": len(payload)})
        payload += network.payload
    header: Header = {"purpose": model.model_type, "networks": networks, "fitted": {}}
    if model.hyperparameters:
        scalars = {key: model.hyperparameters[name] for key, name in _HYPERPARAMETER_KEYS.items()}
        header["fitted"] = {"tuning": scalars, "judge": list(model.classifier_weights)}
    return _FORMAT.pack(header, payload)


def _unpack_model(data: bytes) -> Model:
    header, payload = _FORMAT.unpack(data)
    offsets = [network["offset"] for network in header["networks"]]
    networks = [
        QuantisedNetwork(
            [Layer(*(layer[key] for key in _LAYER_KEYS)) for layer in network["layers"]],
            payload[start:end],
        )
        for network, start, end in zip(
            header["networks"], offsets, [*offsets[1:], None], strict=True
        )
    ]
    if not (parameters := header["fitted"]):
        return Model(header["purpose"], networks)
    scalars = {name: float(parameters["tuning"][key]) for key, name in _HYPERPARAMETER_KEYS.items()}
    return Model(header["purpose"], networks, scalars, [float(w) for w in parameters["judge"]])


def read_model(path: str | PathLike[str], model_type: str) -> Model:
    """Raises ValueError, with the cause, unless the file holds a model of `model_type`."""
    try:
        with Path(path).open("rb") as file:
            model = _unpack_model(file.read(_FORMAT.limit + 1))
        if model.model_type != model_type:
            raise ValueError(f"its weights are for {model.model_type}, not for {model_type}")
    except OSError as error:
        raise ValueError(f"cannot read the weights in {path}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"cannot use {path}: {error}") from None
    except (LookupError, TypeError) as error:
        raise ValueError(f"cannot use {path}: its header is invalid: {error!r}") from None
    return model


def load_model(model: Model) -> Weights:
    """Raises TypeError or ValueError for layers that the core cannot run."""
    network, *others = (Network(*network) for network in model.networks)
    return Weights(network, next(iter(others), None), *model[2:])


@functools.cache
def load_bundled_weights(model_type: str) -> Weights:
    return load_model(read_model(WEIGHTS_DIRECTORY / f"{model_type}.weights", model_type))


def create_workspace(path: str | PathLike[str] | None) -> Workspace:
    """Fusion's weights, from `path` or the bundled file, and its scratch buffers."""
    if not path:
        return Workspace(*load_bundled_weights(TRACKING))
    model = read_model(path, TRACKING)
    try:
        return Workspace(*load_model(model))
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"cannot use {path}: {error}") from None
