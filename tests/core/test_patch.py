import ctypes
import mmap

import cv2
import numpy as np
import pytest
from core_probes import imaging as probes

from edgetrack.tracking.pixel_formats import get_planes, to_bgr

WIDTH, HEIGHT = 322, 242
FULL_FRAME = (WIDTH / 2, HEIGHT / 2, WIDTH, HEIGHT)


def create_smooth_image():
    noise = np.random.default_rng(0).integers(0, 256, (9, 12, 3), dtype=np.uint8)
    return cv2.resize(noise, (WIDTH, HEIGHT), interpolation=cv2.INTER_LINEAR)


def sample_patch(frame, region, pixel_format=None, size=64):
    i420 = np.frombuffer(
        probes.crop_patch(get_planes(frame, pixel_format), region, size), np.uint8
    ).astype(float)
    return [i420[: size**2].reshape(size, size), *i420[size**2 :].reshape(2, size // 2, size // 2)]


def sample_bilinear(plane, region, size):
    x, y, w, h = region
    steps = (np.arange(size) + 0.5) / size - 0.5
    columns, rows = x + steps * w - 0.5, y + steps * h - 0.5
    along_x = [np.interp(columns, np.arange(plane.shape[1]), row) for row in plane]
    return np.array([np.interp(rows, np.arange(len(plane)), c) for c in np.transpose(along_x)]).T


def pad_rows(array):
    """Returns the same pixels with a padded row stride."""
    padded = np.zeros((array.shape[0], array.shape[1] + 7, *array.shape[2:]), np.uint8)
    padded[:, : array.shape[1]] = array
    return padded[:, : array.shape[1]]


def generate_encodings(bgr):
    i420 = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
    luma, (u, v) = i420[:HEIGHT], i420[HEIGHT:].reshape(2, HEIGHT // 2, WIDTH // 2)
    uv = np.dstack([u, v])
    nv12 = np.vstack([luma, uv.reshape(HEIGHT // 2, WIDTH)])
    yuy2 = np.dstack([luma, uv.reshape(HEIGHT // 2, WIDTH).repeat(2, axis=0)])
    arrays = {
        "bgrx": cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA),
        "rgb": bgr[..., ::-1].copy(),
        "i420": i420,
        "nv12": nv12,
        "yuy2": yuy2,
    }
    yield from arrays.items()
    yield from ((name, pad_rows(array)) for name, array in arrays.items())
    yield "i420", (pad_rows(luma), pad_rows(u), pad_rows(v))
    yield "nv12", (pad_rows(luma), pad_rows(uv))


REGIONS = [
    (100.3, 80.6, 20, 31),
    (150, 120, 100, 90),
    (5, 235, 90, 90),
    (400, -80, 50, 50),
    FULL_FRAME,
]


@pytest.mark.parametrize("region", REGIONS)
def test_patch_from_grey_frame_matches_bilinear_with_replicated_border(region):
    grey = create_smooth_image()[..., 0].copy()
    luma, u, v = sample_patch(grey, region)
    error = abs(luma - sample_bilinear(grey, region, 64))
    assert error.mean() < (2.5 if region == FULL_FRAME else 0.5)
    assert (u == 128).all() and (v == 128).all()


@pytest.mark.parametrize("region", REGIONS)
def test_patch_from_every_pixel_format_matches_bgr(region):
    bgr = create_smooth_image()
    expected = sample_patch(bgr, region)
    for pixel_format, frame in generate_encodings(bgr):
        for plane, expected_plane in zip(
            sample_patch(frame, region, pixel_format), expected, strict=True
        ):
            # When downscaling, taps lie on integer pixels, which are twice as large in chroma.
            assert abs(plane - expected_plane).mean() < (3 if region == FULL_FRAME else 2.5), (
                pixel_format
            )


def test_to_bgr_from_every_pixel_format_recovers_image():
    bgr = create_smooth_image()
    for pixel_format, frame in [*generate_encodings(bgr), (None, bgr)]:
        assert abs(to_bgr(frame, pixel_format).astype(int) - bgr).mean() < 3, pixel_format


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::-1],
        lambda a: a[:, ::-1],
        lambda a: a[::2, ::3],
        lambda a: a[..., ::-1],
        lambda a: a[..., 1],
        lambda a: a.transpose(1, 0, 2),
        lambda a: a[:1, :1],
        lambda a: np.broadcast_to(a[:, :1], a.shape),
        lambda a: np.broadcast_to(a[..., :1], a.shape),
        np.asfortranarray,
    ],
)
def test_patch_from_strided_view_equals_patch_from_copy(view):
    frame = view(np.random.default_rng(1).integers(0, 256, (HEIGHT, WIDTH, 3), dtype=np.uint8))
    for region in REGIONS:
        for plane, expected_plane in zip(
            sample_patch(frame, region), sample_patch(frame.copy(), region), strict=True
        ):
            np.testing.assert_array_equal(plane, expected_plane)


@pytest.mark.parametrize("step", [2.0, 3.3, 5.1, 12.0, 27.7])
def test_patch_from_nyquist_checkerboard_is_flat_grey(step):
    board = (np.indices((1900, 1900)).sum(axis=0) % 2 * 255).astype(np.uint8)
    luma = sample_patch(board, (950, 950, 64 * step, 64 * step))[0]
    assert abs(luma - 127.5).max() < 2


@pytest.mark.parametrize("step", [5.3, 10.2, 16.0, 27.9])
def test_patch_from_fine_stripes_aliases_under_a_quarter_of_their_power(step):
    powers = {"vertical": [], "horizontal": []}
    for period in np.linspace(2.2, step, 12):
        wave = (128 + 127 * np.sin(np.arange(1900) * 2 * np.pi / period)).astype(np.uint8)
        stripes = np.broadcast_to(wave, (1900, 1900))
        for name, frame in zip(powers, (stripes, stripes.T), strict=True):
            luma = sample_patch(frame, (950, 950, 64 * step, 64 * step))[0]
            powers[name].append(luma.reshape(16, 4, 16, 4).mean(axis=(1, 3)).var() / wave.var())
    assert max(map(np.mean, powers.values())) < 0.25


def test_integral_image_matches_cumulative_sums():
    image = np.random.default_rng(2).integers(0, 256, (37, 52), dtype=np.uint8)
    expected = np.pad(image.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    np.testing.assert_array_equal(probes.compute_integral_image(image), expected)


def test_colour_bins_and_histograms_match_numpy():
    frame = create_smooth_image()
    luma, u, v = (plane.astype(int) for plane in sample_patch(frame, FULL_FRAME))
    rects = (12, 10, 20, 22), (10, 9, 22, 23), (4, 2, 30, 32)
    bins, inside, around = probes.count_patch_colours((frame,), FULL_FRAME, 64, *rects)
    brightness = luma.reshape(32, 2, 32, 2).sum(axis=(1, 3)) // 64
    u_bin, v_bin = (np.clip(plane - 60, 0, 127) // 8 for plane in (u, v))
    np.testing.assert_array_equal(bins, brightness * 256 + u_bin * 16 + v_bin)
    counts = [np.bincount(bins[t:b, left:r].ravel(), minlength=4096) for left, t, r, b in rects]
    np.testing.assert_array_equal(inside, counts[0])
    np.testing.assert_array_equal(around, counts[2] - counts[1])


@pytest.mark.parametrize("shape", [(31, 33), (31, 33, 3), (31, 33, 4), (1, 2, 3), (9, 1, 3)])
@pytest.mark.parametrize("rows", [1, -1])
def test_patch_sampling_does_not_read_past_end_of_frame(shape, rows):
    """A guard page follows the frame, so an over-read would crash."""
    byte_count, readable = int(np.prod(shape)), 2 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, readable + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + readable)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    frame = memory[readable - byte_count : readable].reshape(shape)[::rows]
    frame[:] = 200
    for size in (8, 40, 150, 400, 2000):
        luma = sample_patch(frame, (shape[1] / 2, shape[0] / 2, size, size))[0]
        assert (luma == (200 if frame.ndim == 2 else 188)).all()


@pytest.mark.parametrize("region", REGIONS[:2])
def test_patch_from_16_bit_grey_matches_8_bit_up_to_gain_and_offset(region):
    grey = create_smooth_image()[..., 1]
    grey16, grey8 = (
        sample_patch(grey.astype(np.uint16) * 7 + 30000, region)[0],
        sample_patch(grey, region)[0],
    )
    gain, offset = np.polyfit(grey8.ravel(), grey16.ravel(), 1)
    np.testing.assert_allclose(grey16, (gain * grey8 + offset).clip(0, 255), atol=1 + gain)
    assert np.ptp(grey16) > 190
