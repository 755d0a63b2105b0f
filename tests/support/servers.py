"""A real MQTT broker and a real RTSP camera, on loopback."""

import getpass
import json
import os
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import paho.mqtt.client as paho

from support.collectors import TIMEOUT, MessageCollector, find_free_port, wait_until
from support.process import Process


class Server(Process):
    def __init__(self):
        self.port = find_free_port()

    def _launch(self, command):
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(self._is_listening)
        return self

    def _is_listening(self):
        assert self.process.poll() is None, "the server has exited"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


class Mosquitto(Server):
    def __init__(self, directory, *settings):
        super().__init__()
        self.url = f"mqtt://127.0.0.1:{self.port}/drone"
        self._config = directory / "mosquitto.conf"
        default_settings = [f"user {getpass.getuser()}", "set_tcp_nodelay true"]
        default_settings += [f"listener {self.port} 127.0.0.1"]
        self._config.write_text(
            "\n".join([*default_settings, *(settings or ["allow_anonymous true"]), ""])
        )

    def start(self):
        program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        assert program, "Mosquitto is not installed"
        return self._launch([program, "-c", self._config])


class LocalServer(socketserver.ThreadingTCPServer):
    """Calls `serve` with each connection, on a thread of its own."""

    daemon_threads = True

    def __init__(self, serve):
        def handle_connection(connection, *_):
            with suppress(OSError):
                serve(connection)

        super().__init__(("127.0.0.1", 0), handle_connection)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Mqtt311Broker(LocalServer):
    """A proxy for Mosquitto that answers every MQTT version but 3.1.1 with `rejection_packet`."""

    def __init__(self, broker, rejection_packet):
        def serve(client):
            connect_packet = client.recv(4096)
            if b"MQTT\x04" not in connect_packet:
                client.sendall(rejection_packet)
                return
            with socket.create_connection(("127.0.0.1", broker.port)) as server:
                server.sendall(connect_packet)
                peers = {client: server, server: client}
                while True:
                    source = select.select(peers, [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    peers[source].sendall(data)

        super().__init__(serve)
        self.url = f"mqtt://127.0.0.1:{self.port}/drone"


class Subscriber:
    """A MessageCollector for each of the runner's topics."""

    def __init__(self, broker):
        self.result, self.status, self.reply, self.event = (
            MessageCollector(),
            MessageCollector(),
            MessageCollector(),
            MessageCollector(),
        )
        subscribed = threading.Event()
        self._client = client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _client, _data, message: getattr(
            self, message.topic.removeprefix("drone/")
        ).add(message.payload)
        client.connect("127.0.0.1", broker.port)
        client.subscribe([(f"drone/{name}", 0) for name in ("result", "status", "reply", "event")])
        client.loop_start()
        assert subscribed.wait(TIMEOUT)

    def command(self, fields, retain=False):
        payload = fields if isinstance(fields, bytes) else json.dumps(fields)
        self._client.publish("drone/command", payload, 1, retain).wait_for_publish(TIMEOUT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()


class RtspCamera(Server):
    def __init__(self):
        super().__init__()
        self.url = f"rtsp://127.0.0.1:{self.port}/camera"

    def start(self, pipeline, *credentials):
        script = Path(__file__).with_name("rtsp_camera.py")
        return self._launch([sys.executable, script, str(self.port), pipeline, *credentials])
