import json
import subprocess
import time

import pytest

from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.protocol.messages import Message
from edgetrack.runtime.metrics import get_resident_mb
from edgetrack.sinks.endpoint import Credentials, SinkContext
from edgetrack.sinks.mqtt.sink import MqttSink
from edgetrack.sinks.schemes import parse_endpoint
from edgetrack.sinks.sink import FrameOutput
from edgetrack.utils.threads import ThreadGroup
from support import synthetic_video
from support.collectors import has_frame
from support.process import EdgetrackProcess, assert_one_line_error, run_edgetrack
from support.servers import Mosquitto, Mqtt311Broker, Subscriber
from support.synthetic_video import BOX, BOX_FLAG, create_camera_source, is_near

PASSWORD = "correct horse battery"


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path).start() as broker:
        yield broker


def start_runner(directory, broker, *flags, **options):
    sinks = ["--send", broker.url, "--send", "-", "--control", broker.url]
    return EdgetrackProcess("run", create_camera_source(directory, **options), *sinks, *flags)


def get_last_box(lines):
    *_, last = filter(has_frame, map(json.loads, lines.splitlines()))
    return last["box"]


def test_mqtt_file_source_delivers_last_result_then_offline(tmp_path, broker):
    video = synthetic_video.write_video(tmp_path / "clip.mp4")
    with Subscriber(broker) as subscriber:
        assert run_edgetrack("run", video, *BOX_FLAG, "--send", broker.url).returncode == 0
        subscriber.result.next(frame=29)
    with Subscriber(broker) as late_subscriber:
        assert late_subscriber.status.next()["status"] == "offline"


def test_mqtt_command_and_listen_work_from_cli(tmp_path, broker):
    with start_runner(tmp_path, broker) as runner, Subscriber(broker) as subscriber:
        subscriber.result.next(state="idle")
        assert run_edgetrack("command", broker.url, "track", *BOX_FLAG).stdout == '{"ok":true}\n'
        listen_process = run_edgetrack("listen", broker.url, "--count", 10)
        assert is_near(get_last_box(listen_process.stdout), BOX)
        command_process = run_edgetrack("command", broker.url, "track", "--point", "999,5")
        assert (
            command_process.returncode == 1
            and "outside" in json.loads(command_process.stdout)["error"]
        )
        assert runner.stop() == 0


def test_mqtt_status_is_retained_and_will_is_offline(tmp_path, broker):
    with start_runner(tmp_path, broker, *BOX_FLAG, "--budget-ms", 0.001) as runner:
        runner.results.take(45)
        with Subscriber(broker) as subscriber:
            status = subscriber.status.next(lambda status: status["frames"] > 9, state="tracking")
            assert status["status"] == "online" and status["fps"] > 0 and status["dropped"] >= 0
            assert 0 < status["frame_ms"]["p50"] <= status["frame_ms"]["p99"]
            assert status["overruns"] == status["frames"]
            assert status["rss_mb"] == pytest.approx(get_resident_mb(runner.process.pid), rel=0.1)
            runner.kill()
            subscriber.status.next(status="offline")
        with Subscriber(broker) as late_subscriber:
            assert late_subscriber.status.next()["status"] == "offline"


def test_mqtt_retained_or_oversized_command_is_not_executed(tmp_path, broker):
    with Subscriber(broker) as subscriber:
        subscriber.command({"command": "stop", "id": "old"}, retain=True)
        with start_runner(tmp_path, broker, *BOX_FLAG) as runner:
            assert "retained" in subscriber.reply.next(id="old", ok=False)["error"]
            subscriber.command({"command": "stop", "id": "new"}, retain=True)
            subscriber.reply.next(id="new", ok=False)
            subscriber.command(b'{"command": "stop"}' + b" " * 10**6)
            subscriber.command(b'{"command": "stop"}' + b" " * 10**4)
            assert "at most" in subscriber.reply.next(ok=False)["error"]
            runner.results.skip_existing().take(3)
    assert "idle" not in {result["state"] for result in runner.results.all}


def test_mqtt_broker_restart_gets_no_stale_results(tmp_path):
    with Mosquitto(tmp_path) as broker, start_runner(tmp_path, broker, *BOX_FLAG) as runner:
        for _ in range(2):
            offline_result = runner.results.skip_existing().take(20, state="tracking")[-10]
            with Subscriber(broker.start()) as subscriber:
                assert subscriber.result.next()["frame"] > offline_result["frame"]
                subscriber.command({"command": "correct", "box": BOX})
                assert subscriber.reply.next()["ok"]
                subscriber.status.next(status="online")
                broker.kill()
        assert runner.stop() == 0
    assert len(runner.log) <= 3


@pytest.mark.parametrize("seconds", [1.5, 4.0])
def test_mqtt_stalled_broker_gets_no_backlog(tmp_path, broker, seconds):
    flags = [*BOX_FLAG, "--history-mb", 1]
    with (
        start_runner(tmp_path, broker, *flags, rate=300) as runner,
        Subscriber(broker) as subscriber,
    ):
        subscriber.result.take(300)
        with broker.frozen():
            freeze_time, memory = time.time(), get_resident_mb(runner.process.pid)
            runner.results.next(lambda result: result["time"] > freeze_time + seconds)
            growth = get_resident_mb(runner.process.pid) - memory
        subscriber.result.next(lambda result: result["time"] > freeze_time + seconds + 0.3)
        subscriber.command({"command": "stop"})
        assert subscriber.reply.next()["ok"]
    assert not [r for r in subscriber.result.all if 0.7 < r["time"] - freeze_time < seconds - 0.3]
    assert growth < 1


def create_certificate(directory, name):
    key, certificate = directory / f"{name}.key", directory / f"{name}.crt"
    request = (
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
    )
    files = ["-keyout", key, "-out", certificate, "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    return key, certificate


@pytest.mark.parametrize("rejection", [b"\x20\x02\x00\x01", b""], ids=["rejects", "closes"])
def test_mqtt_311_broker_carries_results_and_commands(tmp_path, broker, rejection):
    with Mqtt311Broker(broker, rejection) as old_broker, Subscriber(broker) as subscriber:
        subscriber.command({"command": "stop", "id": "old"}, retain=True)
        with start_runner(tmp_path, old_broker) as runner:
            runner.results.next(state="idle")
            subscriber.reply.next(id="old", ok=False)
            assert run_edgetrack("command", old_broker.url, "track", *BOX_FLAG).returncode == 0
            assert is_near(subscriber.result.next(state="tracking")["box"], BOX)
            assert runner.stop() == 0
        subscriber.status.next(status="offline")
    assert runner.log == []


def test_mqtt_client_certificate_and_id_are_presented(tmp_path):
    (key, certificate), (client_key, client_certificate) = (
        create_certificate(tmp_path, name) for name in ("a", "b")
    )
    settings = [f"certfile {certificate}", f"keyfile {key}", f"cafile {client_certificate}"]
    settings += ["require_certificate true", "allow_anonymous true", "clientid_prefixes drone-"]
    with Mosquitto(tmp_path, *settings).start() as broker:
        url = broker.url.replace("mqtt://", "mqtts://")
        flags = [url, "--mqtt-ca-file", certificate, "--mqtt-cert-file", client_certificate]
        flags += ["--mqtt-key-file", client_key, "--mqtt-client-id"]
        with EdgetrackProcess(
            "run", create_camera_source(tmp_path), *BOX_FLAG, "--send", *flags, "drone-1"
        ):
            listen_process = run_edgetrack("listen", *flags, "drone-2", "--count", 1)
        assert json.loads(listen_process.stdout)["v"] == 1
        assert "refuses" in assert_one_line_error(run_edgetrack("listen", *flags, "unknown"), 1)
        assert "certificate" in assert_one_line_error(run_edgetrack("listen", *flags[:3]), 1)


def test_mqtt_tls_and_password_are_verified(tmp_path):
    (key, certificate), passwords = create_certificate(tmp_path, "broker"), tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "pilot", PASSWORD], check=True)
    (tmp_path / "password").write_text(PASSWORD + "\r\n")
    settings = [f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}"]
    with Mosquitto(tmp_path, *settings).start() as broker:
        url = broker.url.replace("mqtt://", "mqtts://pilot@")
        ca_flags, password = ["--mqtt-ca-file", certificate], {"EDGETRACK_MQTT_PASSWORD": PASSWORD}
        flags = [create_camera_source(tmp_path), *BOX_FLAG, "--send", url]
        with EdgetrackProcess(
            "run", *flags, *ca_flags, "--mqtt-password-file", tmp_path / "password"
        ):
            listen_process = run_edgetrack("listen", url, "--count", 20, *ca_flags, env=password)
            assert is_near(get_last_box(listen_process.stdout), BOX)
        with EdgetrackProcess(
            "run", *flags, *ca_flags, env={"EDGETRACK_MQTT_PASSWORD": "wr0ng"}
        ) as runner:
            assert "wr0ng" not in runner.wait_for_log("Not authorized")[0]
        with EdgetrackProcess("run", *flags, env=password) as runner:
            assert PASSWORD not in runner.wait_for_log("certificate verify failed")[0]
        other_name = url.replace("127.0.0.1", "localhost")
        assert "mismatch" in assert_one_line_error(
            run_edgetrack("listen", other_name, *ca_flags), 1
        )


def test_mqtt_stale_last_result_is_sent_at_close(tmp_path):
    with Mosquitto(tmp_path).start() as broker, Subscriber(broker) as subscriber:
        workers = ThreadGroup()
        with broker.frozen():
            broker_settings = parse_endpoint(broker.url).load_settings(Credentials())
            context = SinkContext(CommandQueue(), workers, Credentials(), "", True, False)
            sink = MqttSink(broker_settings, context, sends_results=True, accepts_commands=False)
            idle = Message(frame=0, time=0, latency_ms=0, size=(1, 1), state="idle")
            for payload in (b'{"frame": 0}', b'{"frame": 1}'):
                sink.send(FrameOutput(idle, payload, None, 0))
            sink.send_status({"status": "online"})
            time.sleep(0.3)
        subscriber.status.next(status="online")
        sink.close()
        workers.join()
        subscriber.status.next(status="offline")
    assert [result["frame"] for result in subscriber.result.all] == [1]
