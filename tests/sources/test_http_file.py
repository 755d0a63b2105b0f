import base64
import itertools
import json
from contextlib import closing, contextmanager

import cv2
import pytest

from edgetrack.sources.readers import Source
from support.process import run_edgetrack
from support.servers import LocalServer
from support.synthetic_video import BOX_FLAG, encode_video, render_frame, write_video

CREDENTIALS = base64.b64encode(b"user:pass word")


@contextmanager
def serve_content(content, length=None, content_type="video/mp4", failure_count=0, login=""):
    """Yields a URL. The server ignores range requests. `length` is the Content-Length, if any."""
    request_counter = itertools.count()

    def respond(connection):
        request = connection.recv(4096)
        if next(request_counter) < failure_count:
            return
        if login and CREDENTIALS not in request:
            connection.sendall(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="a"\r\n\r\n')
            return
        header = f"HTTP/1.0 200 OK\r\nContent-Type: {content_type}\r\n"
        header += "" if length is None else f"Content-Length: {length}\r\n"
        connection.sendall(f"{header}\r\n".encode() + content)

    with LocalServer(respond) as server:
        yield f"http://{login}127.0.0.1:{server.port}/é 1"


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    """Its index is at the end, so it cannot be decoded while it streams."""
    return write_video(tmp_path_factory.mktemp("http") / "clip.mp4")


def run_and_get_boxes(source):
    process = run_edgetrack("run", source, *BOX_FLAG)
    assert (process.returncode, process.stderr) == (0, "")
    return [json.loads(line)["box"] for line in process.stdout.splitlines()]


def test_run_http_file_matches_local_file(video_path):
    content = video_path.read_bytes()
    with serve_content(content, len(content), login="user:pass%20word@") as url:
        boxes = run_and_get_boxes(url)
    assert len(boxes) == 30 and boxes == run_and_get_boxes(video_path)


@pytest.mark.parametrize(
    ("name", "options", "is_file"),
    [
        ("a.mp4", "", True),
        ("a.mkv", "", True),
        ("a.mkv", "-live 1", False),
        ("a.mp4", "-movflags frag_keyframe+empty_moov", False),
        ("a.ts", "", False),
    ],
)
def test_source_without_content_length_is_file_if_duration_declared(
    tmp_path, name, options, is_file
):
    with serve_content(encode_video(tmp_path / name, options, 20).read_bytes()) as url:
        source = Source(url.replace("é 1", "a"))
        with closing(source.create_opener()()) as reader:
            assert reader.live != is_file
            while reader.read() is None:
                pass


def test_source_snapshot_url_is_live():
    jpeg = cv2.imencode(".jpg", render_frame(0))[1].tobytes()
    with serve_content(jpeg, len(jpeg), "image/jpeg") as url:
        assert Source(url).clip is None


@pytest.mark.parametrize(("length", "cause"), [(10**6, "sent only"), (10**17, "TMPDIR")])
def test_source_incomplete_download_raises_cause(video_path, length, cause):
    with serve_content(video_path.read_bytes(), length) as url, pytest.raises(OSError, match=cause):
        Source(url).create_opener()


def test_source_cancelled_download_is_interrupted(video_path):
    content = video_path.read_bytes()
    with serve_content(content, len(content)) as url, pytest.raises(KeyboardInterrupt):
        Source(url, is_cancelled=lambda: True).create_opener()


def test_source_file_unreachable_at_start_is_not_read_as_live(video_path):
    content = video_path.read_bytes()
    with serve_content(content, len(content), failure_count=1) as url:
        reader = Source(url.replace("é 1", "a")).create_opener()()
        with closing(reader), pytest.raises(ValueError, match="is a video file"):
            reader.read()
