"""Each of fusion's optimised kernels against a NumPy reference."""

import numpy as np
import pytest
from core_probes import fusion as fusion_probes
from numpy.lib.stride_tricks import sliding_window_view
from synthetic_scenes import START, TARGET_SIZE, create_tracker, render_scene

from edgetrack_core.fusion.encoder import Encoder

MOVED = (START[0] + 7.4, START[1] - 4.2)


@pytest.fixture(scope="module")
def buffers():
    return fusion_probes.get_buffers(
        create_tracker("fusion")._core, (render_scene(MOVED, TARGET_SIZE * 1.05),)
    )


def to_complex(grid):
    return grid[..., :8] + 1j * grid[..., 8:]


def unpack_channels(spectrum):
    """Returns the 16 real channels that `spectrum` packs."""
    cells = np.fft.ifft2(to_complex(spectrum), axes=(0, 1))
    return np.concatenate([cells.real, cells.imag], axis=2)


def pool_mean(image, size):
    return image.reshape(len(image) // size, size, -1, size, *image.shape[2:]).mean(axis=(1, 3))


def filter_separable(image, weights):
    for axis in (0, 1):
        padding = [((len(weights) - 1) // 2,) * 2 if a == axis else (0, 0) for a in range(3)]
        image = sliding_window_view(np.pad(image, padding, "edge"), len(weights), axis) @ weights
    return image


@pytest.mark.parametrize("inverse", [False, True])
def test_fft_in_both_directions_matches_numpy(inverse):
    cells = np.random.default_rng(0).normal(size=(32, 32, 16))
    transform = np.fft.ifft2 if inverse else np.fft.fft2
    expected = transform(to_complex(cells), axes=(0, 1)) * (1024 if inverse else 1)
    np.testing.assert_allclose(
        to_complex(fusion_probes.run_fft(cells, inverse)), expected, atol=1e-3
    )


def test_gradient_histograms_match_reference_hog(buffers):
    luma = buffers["planes"][0].astype(float)
    dy, dx = (np.pad(2 * d[1:-1], ((1, 1), (0, 0)), "edge") for d in np.gradient(luma))
    magnitude = np.hypot(dx, dy)
    magnitude[:, [0, -1]] = 0
    direction = np.arctan2(dy, dx)[..., None] * 6 / np.pi
    votes = np.maximum(0, 1 - abs((direction - np.arange(12) + 6) % 12 - 6))
    pixels = 32 * magnitude[..., None] * np.dstack([votes, np.ones_like(luma)])
    expected = filter_separable(pool_mean(pixels, 2), np.array([1, 3, 3, 1]) / 8)[::2, ::2]
    error = abs(buffers["histograms"][..., [*range(12), 15]] - expected)
    # The kernel quantises orientation to 32 sectors, and approximates magnitude within 7%.
    assert error.sum() < 0.08 * expected.sum()


def test_feature_map_matches_normalised_hog_and_dense_channels(buffers):
    histograms = buffers["histograms"].astype(float)
    total = histograms[..., 15:]
    energy = filter_separable(total**2, np.array([1, 2, 1]) / 4) + (32 + 0.1 * total.mean()) ** 2
    directions = np.minimum(histograms[..., :12] / np.sqrt(energy), 0.23) - 0.055
    luma, u, v = buffers["planes"]
    grey, u, v, likelihood_map = (
        channel - channel.mean()
        for channel in (
            pool_mean(luma, 4),
            pool_mean(u, 2),
            pool_mean(v, 2),
            pool_mean(buffers["likelihood"], 2),
        )
    )
    chroma = 0.2 / (np.sqrt(u.var() + v.var()) + 4)
    dense_channels = [
        grey * 0.1 / (grey.std() + 10),
        u * chroma,
        v * chroma,
        likelihood_map * 0.1 / 255,
    ]
    np.testing.assert_allclose(
        buffers["cells"], np.dstack([directions, *dense_channels]), atol=1e-3
    )


def test_correlation_filter_matches_masked_two_step_ridge_regression(buffers):
    model = np.fft.fft2(unpack_channels(buffers["model"]), axes=(0, 1))
    width, height = buffers["shape"]["w"] / 4, buffers["shape"]["h"] / 4
    sigma = 0.08 * np.sqrt(width * height) / 32
    label = sigma * np.sqrt(2 * np.pi) * np.exp(-2 * (np.pi * sigma * 32 * np.fft.fftfreq(32)) ** 2)

    def solve_ridge(weights, penalty):
        error = np.outer(label, label) - (weights.conj() * model).sum(axis=2)
        return weights + model * (error.conj() / ((abs(model) ** 2).sum(2) + penalty))[..., None]

    # Packing two channels in one doubles every product in the kernel.
    cells = np.fft.ifft2(solve_ridge(0 * model, 41 / 2), axes=(0, 1))
    along_x, along_y = (
        np.clip(s / 2 + 0.5 - abs(np.arange(32) - 15.5), 0, 1) for s in (width, height)
    )
    weights = solve_ridge(
        np.fft.fft2(cells * np.outer(along_y, along_x)[..., None], axes=(0, 1)), 410 / 2
    )
    expected = np.fft.ifft2(weights / (weights.conj() * model).sum().real, axes=(0, 1)).real
    actual = 2 * unpack_channels(buffers["weights"])
    np.testing.assert_allclose(actual, expected, atol=0.01 * abs(expected).max())


def test_response_map_equals_correlation_of_weights_and_sample(buffers):
    weights, sample = unpack_channels(buffers["weights"]), unpack_channels(buffers["sample"])
    for dy, dx in [(0, 0), (-1, 2), (5, -7), (-15, 15)]:
        expected = 2048 * (weights * np.roll(sample, (-dy, -dx), (0, 1))).sum()
        np.testing.assert_allclose(buffers["response"][16 + dy, 16 + dx], expected, atol=1e-3)


def test_response_peak_has_sub_cell_accuracy(buffers):
    box = buffers["peak"]
    np.testing.assert_allclose((box["x"], box["y"]), MOVED, atol=1)


def test_colour_likelihood_matches_histogram_ratio(buffers):
    inside, around = buffers["object_histogram"], buffers["surround_histogram"]
    np.testing.assert_allclose([inside.sum(), around.sum()], 1, atol=1e-4)
    likelihood_map = 255 * (inside + 0.0003) / (inside + around + 0.001)
    np.testing.assert_allclose(buffers["table"], likelihood_map, atol=1.1)
    np.testing.assert_array_equal(buffers["likelihood"], buffers["table"][buffers["bins"]])


def test_colour_contrast_and_log_texture_match_reference(buffers):
    inner, outer = buffers["likelihood"][27:37, 22:42], buffers["likelihood"][24:40, 16:48]
    around = (int(outer.sum()) - int(inner.sum())) / (outer.size - inner.size)
    assert buffers["contrast"] == pytest.approx((inner.mean() - around) / 255, abs=1e-4)
    magnitudes = buffers["histograms"][13:19, 11:21, 15].astype(float)
    assert buffers["texture"] == pytest.approx(np.log((magnitudes**2).mean() + 102) / 2, abs=1e-3)


def test_filter_sample_equals_windowed_feature_map(buffers):
    window = np.sin(np.pi * (np.arange(32) + 0.5) / 32) ** 1.3
    expected = buffers["cells"] * np.outer(window, window)[..., None]
    np.testing.assert_allclose(unpack_channels(buffers["sample"]), expected, atol=1e-4)


def test_network_input_equals_quantised_features_and_detail(buffers):
    luma, encoder = buffers["planes"][0], Encoder()
    encoder.update_colour_model(luma, (64, 64, 35, 35), 1)
    activations = np.frombuffer(encoder.encode(luma, 2), np.uint8).reshape(32, 32, 24)
    directions = (buffers["cells"][..., :12] + 0.055) * 127 / 0.23
    np.testing.assert_allclose(activations[..., :12], directions, atol=0.6)
    np.testing.assert_allclose(activations[..., 12], 64 + 250 * buffers["cells"][..., 12], atol=0.6)
    assert set(activations[..., 13:15].flat) == {64}
    assert set(activations[..., 15].flat) == {round(64 + 40 * np.log(2))}
    detail = activations[..., 16::2].reshape(32, 32, 2, 2).swapaxes(1, 2).reshape(64, 64)
    expected = 64 + 25 * (pool_mean(luma, 2) - luma.mean()) / (pool_mean(luma, 4).std() + 10)
    np.testing.assert_allclose(detail, expected.clip(0, 127), atol=0.6)


def test_proposal_scores_match_reference_ncc_plus_colour_contrast(buffers):
    grey = np.pad(buffers["thumbnail"], 1, "edge")
    blur = (grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]) / 4
    sharp = grey[1:-1, 1:-1] - 0.6 * blur
    weights = np.maximum(1 - 0.03 * ((np.indices((10, 10)) - 4.5) ** 2).sum(axis=0), 0)
    template = (sharp - np.average(sharp, weights=weights)) * weights
    template /= np.linalg.norm(template)
    positions = sliding_window_view(buffers["tile"]["planes"][0].astype(float), (10, 10))
    likelihood, valid = buffers["tile"]["likelihood"] / 255, buffers["valid"]
    assert valid["right"] - valid["left"] > 20
    target_std = 1.15 * buffers["thumbnail"].std()
    std_floor = min(10, 1 + target_std / 2)
    target_norm = np.hypot(target_std, std_floor)
    for y in range(valid["top"], valid["bottom"], 3):
        for x in range(valid["left"], valid["right"], 3):
            product = max((positions[2 * y + odd, 2 * x + odd] * template).sum() for odd in (0, 1))
            window_norm = np.hypot(positions[2 * y, 2 * x].std(), std_floor)
            shape = min(
                product
                / (10 * window_norm)
                * 2
                * window_norm
                * target_norm
                / (window_norm**2 + target_norm**2),
                1,
            )
            inside = likelihood[y : y + 5, x : x + 5].sum()
            around = likelihood[y - 2 : y + 7, x - 2 : x + 7].sum() - inside
            expected = shape + inside / 25 - around / 56
            assert buffers["scores"][y, x] == pytest.approx(expected, abs=0.06)
