import shutil
from contextlib import closing

import av
import cv2
import numpy as np
import pytest

from edgetrack import Tracker
from edgetrack.sources.video import VideoReader
from support import synthetic_video
from support.synthetic_video import BOX, encode_video, run_ffmpeg

CONTAINERS = ["mp4", "mkv", "ts", "avi"]


def read_frames(path, **options):
    """Returns the frames by index, and the decode error's message if there is one."""
    frames, index = {}, -1
    with closing(VideoReader(path, **options)) as reader:
        try:
            while frame := reader.read():
                index += 1 + frame.skipped_frame_count
                frames[index] = frame
        except EOFError:
            return frames, None
        except ValueError as error:
            return frames, str(error)


def compute_mean_error(frame, image):
    return np.abs(frame.convert_to_bgr().astype(int) - image).mean()


def assert_indices_match(frames, reference_frames):
    assert all(
        frame.timestamp_seconds == pytest.approx(index / 30, abs=1e-3)
        for index, frame in frames.items()
    )
    # These are key frames, so corruption of other frames cannot affect them.
    for index in {0, 15, 30, 45} & set(frames):
        np.testing.assert_array_equal(frames[index].planes[0], reference_frames[index].planes[0])


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    options = "-vf noise=alls=10:allf=t -bf 2 -sc_threshold 0"
    return {
        suffix: encode_video(directory / f"clip.{suffix}", options)
        for suffix in [*CONTAINERS, "h264"]
    }


@pytest.mark.parametrize("suffix", [*CONTAINERS, "h264"])
def test_video_reader_intact_file_returns_every_frame_and_timestamp(clips, suffix):
    frames, error_message = read_frames(clips[suffix])
    assert list(frames) == list(range(60)) and error_message is None
    assert_indices_match(frames, read_frames(clips["mp4"])[0])
    assert frames[0].pixel_format == "i420" and not frames[0].planes[0].flags.owndata


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_video_reader_corrupt_range_is_reported_and_keeps_indices(clips, tmp_path, suffix):
    content, packets = (
        bytearray(clips[suffix].read_bytes()),
        synthetic_video.list_packets(clips[suffix]),
    )
    start, end = packets[20][0] + 9, packets[25][0] + 9
    content[start:end] = bytes(end - start)
    (tmp_path / "hole").write_bytes(content)
    frames, error_message = read_frames(tmp_path / "hole")
    assert {*range(18), *range(30, 60)} <= set(frames) < set(range(60)) and "lost" in error_message
    assert_indices_match(frames, read_frames(clips[suffix])[0])


@pytest.mark.parametrize("suffix", CONTAINERS)
@pytest.mark.parametrize("packet_count", [57, 59])
def test_video_reader_truncated_file_is_reported(clips, tmp_path, suffix, packet_count):
    end = synthetic_video.list_packets(clips[suffix])[packet_count][0] + 9
    (tmp_path / "cut").write_bytes(clips[suffix].read_bytes()[:end])
    frames, error_message = read_frames(tmp_path / "cut")
    assert len(frames) >= packet_count and "cut short" in error_message
    assert_indices_match(frames, read_frames(clips[suffix])[0])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_video_reader_trimmed_variable_rate_file_reports_no_error(tmp_path, suffix):
    untrimmed, trimmed = (
        encode_video(tmp_path / "whole.mp4", synthetic_video.VARIABLE_RATE),
        tmp_path / f"a.{suffix}",
    )
    run_ffmpeg(
        "-ss", 0.3, "-i", untrimmed, "-f", "lavfi", "-i", "sine", "-t", 2.2, "-c:v", "copy", trimmed
    )
    frames, error_message = read_frames(trimmed)
    assert list(frames) == list(range(len(frames))) and len(frames) >= 25 and error_message is None


def test_video_reader_timestamp_restart_stays_monotonic(clips, tmp_path):
    (tmp_path / "joined.ts").write_bytes(2 * clips["ts"].read_bytes())
    frames, _ = read_frames(tmp_path / "joined.ts")
    assert [frame.timestamp_seconds for frame in frames.values()] == pytest.approx(
        np.arange(120) / 30
    )


def test_video_reader_fps_overrides_timestamps(clips):
    assert read_frames(clips["mp4"], fps=120)[0][30].timestamp_seconds == 0.25


@pytest.mark.parametrize(
    ("degrees", "mirrored"), [(90, False), (180, False), (270, False), (0, True), (90, True)]
)
def test_video_reader_display_matrix_matches_ffmpeg(clips, tmp_path, degrees, mirrored):
    rotated_path = tmp_path / "turned.mp4"
    with av.open(str(clips["mp4"])) as source, av.open(str(rotated_path), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees, hflip=mirrored)
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            output.mux(packet)
    run_ffmpeg("-i", rotated_path, "-frames", 1, tmp_path / "shown.png")
    frames, expected_image = read_frames(rotated_path)[0], cv2.imread(str(tmp_path / "shown.png"))
    assert (
        frames[0].size == expected_image.shape[1::-1]
        and compute_mean_error(frames[0], expected_image) < 3
    )

    def track_last_box(transform):
        tracker, (first, *rest) = Tracker(), [transform(frames[index]).pixels for index in range(5)]
        tracker.init(first, BOX, "i420")
        return [tracker.update(pixels) for pixels in rest][-1].box

    assert track_last_box(lambda frame: frame) == pytest.approx(
        track_last_box(lambda frame: frame.copy())
    )


@pytest.mark.parametrize("as_bgr", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        "-flags +ilme+ildct",
        "-flags +ilme+ildct -pix_fmt yuv422p",
        "-pix_fmt yuv420p10le",
        "-pix_fmt yuvj420p",
        "-c:v mjpeg -q 2 -pix_fmt yuvj422p",
        "-c:v png -pix_fmt rgb24 -metadata title=caf\udce9",
    ],
)
def test_video_reader_any_pixel_format_keeps_colours(tmp_path, options, as_bgr):
    frames, error_message = read_frames(
        encode_video(tmp_path / "a.mkv", f"-crf 5 {options}", frames=2), bgr=as_bgr
    )
    assert (
        compute_mean_error(frames[1], synthetic_video.render_frame(1)) < 4 and error_message is None
    )


@pytest.mark.parametrize("codec_options", ["ffv1 -pix_fmt gray16le", "png -pix_fmt gray16be"])
def test_video_reader_grey16_keeps_depth(tmp_path, codec_options):
    path = encode_video(
        tmp_path / "a.mkv",
        f"-c:v {codec_options}",
        frames=2,
        render=synthetic_video.render_thermal_frame,
    )
    np.testing.assert_array_equal(
        read_frames(path)[0][1].pixels, synthetic_video.render_thermal_frame(1), strict=True
    )


def test_video_reader_protocol_like_name_opens_file(clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        len(read_frames(shutil.copy(clips["mp4"], tmp_path / "pipe:%d").relative_to(tmp_path))[0])
        == 60
    )
