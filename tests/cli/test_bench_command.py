import numpy as np
import pytest
from click.testing import CliRunner

from edgetrack import METHODS, Tracker
from edgetrack.cli.bench import command, convert_pixel_format
from edgetrack.tracking.pixel_formats import PIXEL_FORMATS, to_bgr


def run_bench(*arguments):
    return CliRunner().invoke(command, ["--frames", "20", "--size", "320x240", *arguments])


def test_bench_prints_row_for_each_method():
    result = run_bench("--budget-ms", "60000")
    assert result.exit_code == 0
    rows = [line.split() for line in result.stdout.splitlines()[-len(METHODS) :]]
    assert [row[0] for row in rows] == list(METHODS)
    for method, p50, p99, kib, frame_rate in rows:
        assert 0 < float(p50) <= float(p99)
        assert int(kib) == round(Tracker(method).memory_bytes / 1024)
        assert int(frame_rate) == pytest.approx(1e3 / float(p99), rel=0.05, abs=1)


def test_bench_over_budget_fails_and_names_method():
    result = run_bench("--method", "fct", "--budget-ms", "0.000001")
    assert result.exit_code == 1
    assert "over the budget of 1e-06 ms: fct" in result.output


@pytest.mark.parametrize(
    "arguments",
    [("--size", "641x480"), ("--size", "huge"), ("--size", "99998x64"), ("--budget-ms", "nan")],
)
def test_bench_bad_option_exits_2(arguments):
    result = run_bench(*arguments)
    assert result.exit_code == 2
    assert arguments[0] in result.output


@pytest.mark.parametrize("pixel_format", sorted(set(PIXEL_FORMATS) - {"grey", "gray"}))
def test_convert_pixel_format_round_trip_keeps_image(pixel_format):
    blocks = np.random.default_rng(0).integers(30, 220, (5, 7, 3), np.uint8)
    bgr = blocks.repeat(2, axis=0).repeat(2, axis=1)
    restored = to_bgr(convert_pixel_format(bgr, pixel_format), pixel_format)
    assert np.abs(restored.astype(int) - bgr).max() <= 3
