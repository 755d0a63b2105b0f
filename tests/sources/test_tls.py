import ssl
import subprocess

import av
import pytest

from edgetrack.sources.network import CameraLocation, open_network_input
from edgetrack.sources.readers import Source
from support.process import EdgetrackProcess
from support.servers import LocalServer, RtspCamera
from support.synthetic_video import BOX, BOX_FLAG, build_still_pipeline, is_near, write_video


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """A directory with NAME.crt, and NAME.pem, which also has the key."""
    directory = tmp_path_factory.mktemp("certificates")
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in {
        "ca": "",
        "self-signed": "",
        "loopback": f"{signed} -addext subjectAltName=IP:127.0.0.1",
        "other-host": f"{signed} -addext subjectAltName=DNS:camera.invalid",
    }.items():
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
        parts = ((directory / f"{name}.{suffix}").read_text() for suffix in ("crt", "key"))
        (directory / f"{name}.pem").write_text("".join(parts))
    return directory


@pytest.mark.parametrize("scheme", ["rtsps", "https"])
@pytest.mark.parametrize(
    ("presented", "trusted", "is_accepted"),
    [
        ("self-signed", None, False),
        ("self-signed", "ca", False),
        ("other-host", "ca", False),
        ("loopback", "other-host", False),
        ("loopback", "ca", True),
        ("self-signed", "self-signed", True),
        ("other-host", "other-host", True),
    ],
)
def test_open_network_input_sends_request_only_to_trusted_server(
    certificates, scheme, presented, trusted, is_accepted
):
    context, requests = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(certificates / f"{presented}.pem")

    def record_request(connection):
        with context.wrap_socket(connection, server_side=True) as tls_connection:
            requests.append(tls_connection.recv(4096))

    ca_file = trusted and str(certificates / f"{trusted}.crt")
    with LocalServer(record_request) as server, pytest.raises((OSError, av.FFmpegError)) as raised:
        open_network_input(CameraLocation(f"{scheme}://127.0.0.1:{server.port}/a", ca_file), 10)
    assert any(requests) == is_accepted
    assert ("--camera-ca-file" in str(raised.value)) != is_accepted


def test_run_rtsps_camera_tracks_only_with_its_certificate(certificates, tmp_path, monkeypatch):
    monkeypatch.setenv("TLS_PEM", str(certificates / "self-signed.pem"))
    with RtspCamera().start(build_still_pipeline(tmp_path)) as camera:
        arguments = ("run", camera.url.replace("rtsp:", "rtsps:"), *BOX_FLAG)
        with EdgetrackProcess(*arguments) as runner:
            runner.wait_for_log("certificate is not trusted")
        assert not any(result["box"] for result in runner.results.all)
        ca_flag = ("--camera-ca-file", certificates / "self-signed.crt")
        with EdgetrackProcess(*arguments, *ca_flag) as runner:
            assert is_near(runner.results.next(state="tracking")["box"], BOX)


def test_source_https_file_is_downloaded_only_with_its_certificate(certificates, tmp_path):
    content = write_video(tmp_path / "clip.mp4").read_bytes()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "self-signed.pem")

    def send_file(connection):
        with context.wrap_socket(connection, server_side=True) as tls_connection:
            tls_connection.recv(4096)
            header = b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(content)
            tls_connection.sendall(header + content)

    with LocalServer(send_file) as server:
        url = f"https://127.0.0.1:{server.port}/clip.mp4"
        assert Source(url).clip is None
        source = Source(url, ca_file=str(certificates / "self-signed.crt"))
        assert source.clip.get_duration() == pytest.approx(1)


def test_check_tls_support_old_ffmpeg_rejects_rtsps(monkeypatch):
    monkeypatch.setitem(av.library_versions, "libavformat", (61, 7, 100))
    with pytest.raises(ValueError, match="cannot verify"):
        CameraLocation("rtsps://127.0.0.1/a").check_tls_support()
