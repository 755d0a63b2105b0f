import cv2
import numpy as np
import pytest

from edgetrack.sources.capture import StaleFrameFilter
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.sources.gstreamer import PipelineReader, load_gstreamer
from edgetrack.sources.image_sequence import ImageSequenceReader, list_image_paths
from edgetrack.sources.seekable_source import SeekableImageSequence
from edgetrack.sources.source_type import build_pipeline
from edgetrack.tracking.pixel_formats import to_bgr
from support import synthetic_video
from support.collectors import wait_until
from support.process import assert_one_line_error, run_with_peak_memory


def read_first_frame(description):
    reader = PipelineReader(description)
    try:
        return wait_until(reader.read)
    finally:
        reader.close()


@pytest.mark.parametrize("size", [(322, 242), (321, 241)])
@pytest.mark.parametrize(
    ("gst_format", "expected_format"),
    [
        ("NV12", "nv12"),
        ("I420", "i420"),
        ("YUY2", "yuy2"),
        ("BGR", "bgr"),
        ("BGRx", "bgrx"),
        ("RGB", "rgb"),
        ("GRAY8", "grey"),
        ("UYVY", None),
    ],
)
def test_pipeline_reader_padded_rows_keeps_pixel_format(
    tmp_path, gst_format, expected_format, size
):
    image = cv2.GaussianBlur(cv2.resize(synthetic_video.render_frame(0), size), None, 2)
    cv2.imwrite(str(tmp_path / "a.png"), image)
    frame = read_first_frame(
        f"filesrc location={tmp_path}/a.png ! pngdec ! videoconvert "
        f"! video/x-raw,format={gst_format}"
        + (",colorimetry=bt601" if gst_format in ("NV12", "I420", "YUY2", "UYVY") else "")
    )
    assert frame.pixel_format == expected_format or expected_format is None
    if expected_format == "grey":
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)[..., None]
    assert frame.size[1] == size[1] and size[0] - frame.size[0] <= (frame.pixel_format == "yuy2")
    error = to_bgr(frame.pixels, frame.pixel_format).astype(int) - image[:, : frame.size[0]]
    assert np.abs(error).mean() < (6 if expected_format == "grey" else 3)


def test_pipeline_reader_video_meta_overrides_default_strides():
    gst, gst_video, _ = load_gstreamer()
    reader = PipelineReader("appsrc name=in caps=video/x-raw,format=GRAY8,width=8,height=4")
    rows = np.arange(4 * 32, dtype=np.uint8).reshape(4, 32)
    buffer = gst.Buffer.new_wrapped(rows.tobytes())
    gst_video.buffer_add_video_meta_full(
        buffer, 0, gst_video.VideoFormat.GRAY8, 8, 4, 1, [3, 0, 0, 0], [32, 0, 0, 0]
    )
    reader._pipeline.get_by_name("in").emit("push-buffer", buffer)
    np.testing.assert_array_equal(wait_until(reader.read).pixels, rows[:, 3:11])
    reader.close()


@pytest.mark.parametrize("preset", ["picam", "jetson"])
def test_preset_requests_nv12_at_given_mode(preset):
    # The cameras' own elements exist only on the boards: a test source replaces them.
    description = build_pipeline(preset, (640, 360), 29.97)
    for element in ("libcamerasrc", "nvarguscamerasrc"):
        description = description.replace(element, "videotestsrc")
    frame = read_first_frame(
        description.replace("nvvidconv", "identity").replace("(memory:NVMM)", "")
    )
    assert (frame.pixel_format, frame.size, frame.frame_rate) == ("nv12", (640, 360), 29.97)


def test_list_image_paths_sorts_naturally_and_skips_other_files(tmp_path):
    names = ["9.png", "10.JPG", "a1_2.jpg", "A1_10.jpg", "a02_1.jpg", "b.bmp"]
    for name in [*reversed(names), "._9.png", "truth.txt", "Thumbs.db"]:
        (tmp_path / name).touch()
    assert [path.name for path in list_image_paths(tmp_path)] == names


@pytest.mark.parametrize(
    "names",
    [
        ["1700000000.05", "1700000000.1", "1700000000.15", "1700000000.2", "1700000001"],
        ["t_9.5", "t_9.75", "t_10.0", "t_10.125", "t_10.5"],
        ["take1.1", "take1.2", "take1.9", "take1.10", "take2.1"],
        ["2026.1.9", "2026.1.10", "2026.2.1"],
    ],
)
def test_list_image_paths_timestamp_names_sort_by_time(tmp_path, names):
    for name in names:
        (tmp_path / f"{name}.jpg").touch()
    assert [path.stem for path in list_image_paths(tmp_path)] == names


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pgm"])
def test_image_sequence_reader_grey16_keeps_depth(tmp_path, suffix):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), synthetic_video.render_thermal_frame(0))
    frame = ImageSequenceReader(tmp_path, list_image_paths(tmp_path), None).read()
    assert frame.pixel_format == "grey"
    np.testing.assert_array_equal(
        frame.pixels, synthetic_video.render_thermal_frame(0), strict=True
    )


@pytest.mark.parametrize("order", ["LE", "BE"])
def test_pipeline_reader_grey16_keeps_depth(tmp_path, order):
    image = synthetic_video.render_thermal_frame(0)
    (tmp_path / "raw").write_bytes(image.astype("<u2" if order == "LE" else ">u2").tobytes())
    parser = f"rawvideoparse format=gray16-{order.lower()} width=320 height=240"
    frame = read_first_frame(f"filesrc location={tmp_path}/raw ! {parser}")
    np.testing.assert_array_equal(frame.pixels, image, strict=True)


@pytest.mark.parametrize("as_directory", [False, True])
def test_run_oversized_header_fails_without_allocating(tmp_path, as_directory):
    jpeg = bytearray(cv2.imencode(".jpg", synthetic_video.render_frame(0))[1])
    size_offset = jpeg.index(b"\xff\xc0") + 5
    jpeg[size_offset : size_offset + 4] = (15000).to_bytes(2, "big") * 2
    (tmp_path / "a.jpg").write_bytes(jpeg)
    process, peak_mb = run_with_peak_memory(
        "run", *synthetic_video.BOX_FLAG, tmp_path if as_directory else tmp_path / "a.jpg"
    )
    assert "67 megapixels" in assert_one_line_error(process, 1) and peak_mb < 150


def test_image_sequence_seek_does_not_list_directory_again(tmp_path):
    for index in range(1, 4):
        cv2.imwrite(str(tmp_path / f"{index}.png"), synthetic_video.render_frame(index))
    sequence = SeekableImageSequence(tmp_path, 1)
    (tmp_path / "0.png").touch()  # A new listing would shift every index.
    np.testing.assert_array_equal(sequence.open(2).read().pixels, synthetic_video.render_frame(3))


def get_stale_flags(times):
    stale_filter, stale_flags = StaleFrameFilter(), []
    for capture_time, arrival_time in times:
        frame = create_frame_from_image(np.zeros((2, 2), np.uint8), 30)
        frame.capture_time, frame.arrival_time = capture_time, arrival_time
        stale_flags.append(stale_filter.is_stale(frame))
    return stale_flags


def test_stale_frame_filter_backlog_is_dropped():
    times = [(index / 25, 1.4 if 25 <= index < 33 else index / 25 + 0.08) for index in range(50)]
    assert get_stale_flags(times) == [25 <= index < 33 for index in range(50)]


def test_stale_frame_filter_latency_increase_is_accepted():
    stale_flags = get_stale_flags(
        [(index / 25, index / 25 + (0.5 if index >= 10 else 0)) for index in range(50)]
    )
    assert not any(stale_flags[22:])


def test_pipeline_frame_stays_valid_after_later_frames_and_close():
    reader = PipelineReader("videotestsrc pattern=snow ! video/x-raw,format=GRAY8")
    first_frame = wait_until(reader.read)
    expected = first_frame.pixels.copy()
    assert all((wait_until(reader.read).pixels != expected).any() for _ in range(30))
    reader.close()
    del reader
    assert (first_frame.pixels == expected).all() and not first_frame.pixels.flags.writeable
