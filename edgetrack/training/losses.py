"""The training objectives of the locator and the refiner, on a batch of sample groups.

Each returns named scalars, of which "total" is minimised. None synchronises with the device.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits

from edgetrack.training import model
from edgetrack.training.model import BOX, IOU, LOG_ERRORS, ORIGIN, PRESENCE, SiameseNetwork
from edgetrack.training.samples import (
    BOX_WEIGHT,
    IS_PRESENT,
    SEARCH_COUNT,
    SOURCE_ID,
    TEMPLATE_BOX,
    TRUE_BOX,
)

_LABEL_SIGMA = 0.55  # cells
_POSITIVE_RADIUS = 0.65  # box sizes from the target's centre
_TEMPERATURE = 0.1
# For each search patch, indices in its group, where the template patch is 0.
_DYNAMIC_TEMPLATES = (2, 1, 1, 5, 4, 4)
_OLDER_TEMPLATES = (4, 5, 2, 1, 2, 5)
_CORRUPT_TEMPLATES = (3, 3, 3, 6, 6, 6)
# Of the 3x3 cells round the target, and of the best-scoring negative cell.
_CELL_WEIGHTS = (1, 2, 1, 2, 6, 2, 1, 2, 1, 18)


class _Encoding(NamedTuple):
    """The first four have a row for each search patch."""

    inputs: Tensor
    features: Tensor
    embedding: Tensor
    parts: Tensor  # of its initial and its dynamic template
    similarities: Tensor  # (groups, groups): a search patch of one with the template of another


@functools.cache
def _get_constant(values: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, device=device)


def compute_iou(a: Tensor, b: Tensor) -> Tensor:
    """Of boxes given as a centre and a size."""
    extent = (a[..., 2:] + b[..., 2:]) / 2 - (a[..., :2] - b[..., :2]).abs()
    width, height = torch.minimum(extent.relu(), torch.minimum(a[..., 2:], b[..., 2:])).unbind(-1)
    intersection = width * height
    return intersection / (a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - intersection)


def compute_box_loss(
    outputs: Tensor, centres: Tensor | float, sizes: Tensor | float, boxes: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """The loss of the head's box, IoU and error outputs, and each predicted box's IoU.

    Offsets are relative to the anchors' `centres` and `sizes`. `weights` sum to about 1.
    """
    offsets = outputs[..., BOX] / 4
    shifts, log_scales = (boxes[..., :2] - centres) / sizes, (boxes[..., 2:] / sizes).log()
    errors = (offsets - torch.cat([shifts, log_scales.expand_as(shifts)], -1)).abs()
    predicted_sizes = offsets[..., 2:].clamp(-2, 2).exp() * sizes
    iou = compute_iou(torch.cat([centres + offsets[..., :2] * sizes, predicted_sizes], -1), boxes)
    log_errors = outputs[..., LOG_ERRORS] - 3
    loss = (
        4 * (1 - iou + 0.5 * errors.sum(-1))
        + 2 * binary_cross_entropy_with_logits(outputs[..., IOU], iou.detach(), reduction="none")
        + 0.2 * (errors.detach() * (-log_errors).exp() + log_errors).mean(-1)
    )
    return (weights * loss).sum(), iou.detach()


def _encode_groups(network: SiameseNetwork, levels: Tensor, labels: Tensor) -> _Encoding:
    def select_search_patches(maps: Tensor) -> Tensor:
        groups = torch.unflatten(maps.permute(0, 2, 3, 1), 0, levels.shape[:2])
        return groups[:, 1:].flatten(0, 1).permute(0, 3, 1, 2)

    def select_templates(indices: tuple[int, ...]) -> Tensor:
        return templates.index_select(1, _get_constant(indices, levels.device))

    inputs = model.dequantise_inputs(levels.flatten(0, 1))
    features, embedding = network.extract_features(inputs)
    templates = network.pool_template(embedding, labels[..., TEMPLATE_BOX].flatten(0, 1))
    templates = torch.unflatten(templates, 0, levels.shape[:2])
    random_values = torch.rand(2, len(levels), SEARCH_COUNT, 1, 1, device=levels.device)
    # Sometimes the dynamic template is of another object, and the initial one must overrule it.
    dynamic = torch.where(
        random_values[0] < 0.1,
        select_templates(_CORRUPT_TEMPLATES),
        select_templates(_DYNAMIC_TEMPLATES),
    )
    dynamic = torch.where(random_values[0] > 0.88, templates[:, :1], dynamic)
    older_weights = (random_values[1] ** 2).to(templates.dtype)
    dynamic = dynamic + older_weights * select_templates(_OLDER_TEMPLATES)
    parts = torch.cat([templates[:, :1].expand_as(dynamic), dynamic], 2)
    initial, later = (model.normalise_vectors(templates[:, i].flatten(1), 1) for i in (0, 4))
    return _Encoding(
        select_search_patches(inputs) if network.skip else inputs,
        select_search_patches(features),
        select_search_patches(embedding),
        model.normalise_vectors(parts, 3).flatten(0, 1),
        (later @ initial.T).float(),
    )


def _compute_identity_loss(similarities: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """InfoNCE between groups, and for each group the most similar one of another source."""
    source_ids = labels[:, 0, SOURCE_ID]
    negatives = similarities.masked_fill(source_ids[:, None] == source_ids, -2)
    logits = torch.cat([similarities.diagonal()[:, None], negatives], 1) / _TEMPERATURE
    return -logits.log_softmax(1)[:, 0].mean(), negatives.argmax(1)


def compute_locator_losses(
    network: SiameseNetwork, levels: Tensor, labels: Tensor
) -> dict[str, Tensor]:
    """`levels` and `labels` are stacked `SampleGroup`s."""
    encoding = _encode_groups(network, levels, labels)
    scores, head_input = network.correlate(*encoding[:4])
    identity_loss, _ = _compute_identity_loss(encoding.similarities, labels)
    anchor_sizes = labels[:, :1, None, 2:4].expand(-1, SEARCH_COUNT, 1, 2).flatten(0, 1)
    labels = labels[:, 1:].flatten(0, 1)
    boxes, is_present = labels[:, None, TRUE_BOX], labels[:, None, IS_PRESENT]

    indices = torch.arange(network.map_size**2, device=levels.device)
    cells = torch.stack([indices % network.map_size, indices // network.map_size], 1)
    offsets = cells * network.stride + ORIGIN - boxes[..., :2]
    distances = (offsets / (network.stride * _LABEL_SIGMA)).square().sum(2)
    heatmap = (-distances / 2).softmax(1) * is_present
    # One more class, with a score of 0, stands for an absent target.
    location_loss = functional.pad(scores, (0, 1)).logsumexp(1) - (heatmap * scores).sum(1)

    is_positive = ((offsets / boxes[..., 2:]).abs().amax(2) < _POSITIVE_RADIUS) & (is_present > 0)
    negative_cells = cells[scores.masked_fill(is_positive, -1e4).argmax(1)]
    target_cells = ((boxes[:, 0, :2] - ORIGIN) / network.stride).round().long()
    windows = model.gather_windows(
        head_input, (target_cells, network.window_size + 2), (negative_cells, network.window_size)
    )
    outputs = torch.cat([network.run_head(window) for window in windows], 1)
    neighbours = torch.stack([indices[:9] % 3, indices[:9] // 3], 1) - 1
    centres = (target_cells[:, None] + neighbours) * network.stride + ORIGIN
    cell_weights = _get_constant(_CELL_WEIGHTS, levels.device) / 18
    box_weights = labels[:, None, BOX_WEIGHT] * is_present
    box_weights = box_weights / box_weights.sum().clamp(min=1)
    box_loss, iou = compute_box_loss(
        outputs[:, :9], centres, anchor_sizes, boxes, box_weights * cell_weights[:9]
    )
    presence_loss = binary_cross_entropy_with_logits(
        outputs[..., PRESENCE], is_present * (indices[:10] < 9), 5 * cell_weights
    )
    return {
        "total": location_loss.mean() + box_loss + 1.5 * presence_loss + 0.1 * identity_loss,
        "location": location_loss.mean(),
        "presence": presence_loss,
        "identity": identity_loss,
        "iou": (iou[:, 4:5] * box_weights).sum(),
        "recall": is_positive.gather(1, scores.argmax(1, keepdim=True)).sum() / is_present.sum(),
    }


def compute_refiner_losses(
    network: SiameseNetwork, levels: Tensor, labels: Tensor
) -> dict[str, Tensor]:
    """`levels` and `labels` are stacked `SampleGroup`s."""
    inputs, features, embedding, parts, similarities = _encode_groups(network, levels, labels)
    identity_loss, hard_negatives = _compute_identity_loss(similarities, labels)
    # One search patch of each group is also matched with the most similar other target.
    search_count = len(features)
    _, head_input = network.correlate(
        inputs,
        torch.cat([features, features[3::SEARCH_COUNT]]),
        torch.cat([embedding, embedding[3::SEARCH_COUNT]]),
        torch.cat([parts, parts[3::SEARCH_COUNT].index_select(0, hard_negatives)]),
    )
    outputs, centre = network.run_head_at_centre(head_input)
    anchor_size, labels = labels[0, 0, 2], labels[:, 1:].flatten(0, 1)
    box_weights = labels[:, BOX_WEIGHT] / labels[:, BOX_WEIGHT].sum().clamp(min=1)
    box_loss, iou = compute_box_loss(
        outputs[:search_count], centre, anchor_size, labels[:, TRUE_BOX], box_weights
    )
    is_present = functional.pad(labels[:, IS_PRESENT], (0, len(levels)))
    presence_loss = binary_cross_entropy_with_logits(outputs[:, PRESENCE], is_present)
    iou_weights = box_weights * labels[:, IS_PRESENT]
    return {
        "total": box_loss + 1.5 * presence_loss + 0.05 * identity_loss,
        "presence": presence_loss,
        "identity": identity_loss,
        "iou": (iou * iou_weights).sum() / iou_weights.sum(),
    }
