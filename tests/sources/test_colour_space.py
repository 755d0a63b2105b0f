from contextlib import closing

import cv2
import numpy as np
import pytest

from edgetrack.sources.colour_space import ColourSpace
from edgetrack.sources.frame import create_frame
from edgetrack.sources.gstreamer import PipelineReader
from edgetrack.sources.video import VideoReader
from edgetrack.video.scaling import resize_frame
from support.collectors import wait_until
from support.process import run_edgetrack
from support.synthetic_video import run_ffmpeg

BAR_COLOURS = np.array(
    [(20, 20, 230), (30, 210, 30), (230, 30, 30), (20, 220, 220), (15, 15, 15), (240, 240, 240)],
    np.uint8,
)
BAR_WIDTH = 32
MAX_LEVEL_ERROR = 4


@pytest.fixture(scope="module")
def bars_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("colour") / "bars.png"
    cv2.imwrite(str(path), BAR_COLOURS[None].repeat(64, axis=0).repeat(BAR_WIDTH, axis=1))
    return path


def assert_bar_colours(image):
    actual_colours = image[len(image) // 2, BAR_WIDTH // 2 :: BAR_WIDTH].astype(int)
    assert np.abs(actual_colours - BAR_COLOURS).max() <= MAX_LEVEL_ERROR, actual_colours


@pytest.mark.parametrize(
    ("matrix", "colour_range", "pixel_format", "codec"),
    [
        ("bt709", "tv", "yuv420p", "libx264 -qp 0"),
        ("bt709", "pc", "yuv420p", "libx264 -qp 0"),
        ("bt709", "pc", "yuv420p", "ffv1"),
        ("bt709", "pc", "nv12", "rawvideo"),
        ("bt709", "tv", "yuv444p", "ffv1"),
        ("smpte170m", "pc", "yuv422p", "ffv1"),
        ("bt2020nc", "tv", "yuv420p10le", "ffv1"),
    ],
)
def test_video_reader_tagged_colour_space_keeps_colours(
    bars_path, tmp_path, matrix, colour_range, pixel_format, codec
):
    options = f"-vf scale=out_color_matrix={matrix.removesuffix('nc')}:out_range={colour_range}"
    options += f" -colorspace {matrix} -color_range {colour_range} -pix_fmt {pixel_format}"
    run_ffmpeg("-i", bars_path, *f"{options} -c:v {codec}".split(), tmp_path / "a.mkv")
    for bgr in (False, True):
        with closing(VideoReader(tmp_path / "a.mkv", bgr=bgr)) as reader:
            assert_bar_colours(reader.read().convert_to_bgr())


@pytest.mark.parametrize("pixel_format", ["NV12", "I420", "YUY2"])
@pytest.mark.parametrize("colorimetry", ["bt709", "1:4:0:0", "1:3:0:0"])  # 1 is full range.
def test_pipeline_reader_colorimetry_keeps_colours(bars_path, pixel_format, colorimetry):
    caps = f"video/x-raw,format={pixel_format},colorimetry=(string){colorimetry}"
    description = f"filesrc location={bars_path} ! pngdec ! videoconvert ! {caps}"
    with closing(PipelineReader(description)) as reader:
        frame = wait_until(reader.read)
        assert_bar_colours(resize_frame(frame, frame.size))


@pytest.mark.parametrize("size", [(8, 6), (7, 5), (1, 1), (2, 3)])
def test_convert_to_bgr_any_size_matches_matrix(size):
    width, height = size
    colour_space, generator = ColourSpace(matrix_code=1), np.random.default_rng(0)
    luma = generator.integers(80, 160, (height, width), np.uint8)
    chroma = generator.integers(105, 150, ((height + 1) // 2, (width + 1) // 2, 2), np.uint8)
    frame = create_frame((luma, chroma), "nv12", 30)
    frame.colour_space = colour_space
    yuv = np.dstack((luma, chroma.repeat(2, 0).repeat(2, 1)[:height, :width])) - [16, 128, 128]
    expected_rgb = 255 * yuv @ np.linalg.inv(colour_space.compute_encoding_matrix()).T
    assert np.abs(frame.convert_to_bgr()[..., ::-1] - expected_rgb).max() < 2.5


def test_run_recording_of_bt709_video_keeps_colours(bars_path, tmp_path):
    video_path, recording_path = tmp_path / "bt709.mp4", tmp_path / "recording.mp4"
    options = "-vf scale=out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv420p -qp 0"
    run_ffmpeg("-i", bars_path, *options.split(), video_path)
    process = run_edgetrack("run", video_path, "--record", recording_path, "--no-overlay")
    assert process.returncode == 0, process.stderr
    decode_options = ["-frames", "1", "-sws_flags", "accurate_rnd+full_chroma_int"]
    run_ffmpeg("-i", recording_path, *decode_options, tmp_path / "decoded.png")
    assert_bar_colours(cv2.imread(str(tmp_path / "decoded.png")))
