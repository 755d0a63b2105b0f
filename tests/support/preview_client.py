"""A runner with a preview, and a client for its HTTP interface."""

import http.client
import json
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from support.collectors import TIMEOUT, find_free_port, wait_until
from support.process import EdgetrackProcess

JSON_HEADERS = {"Content-Type": "application/json"}


class PreviewProcess(EdgetrackProcess):
    """`edgetrack run` with a preview on loopback. Entering the context waits until it listens."""

    def __init__(self, source, *flags, port=None, env=None):
        self.port = port or find_free_port()
        self.address = f"127.0.0.1:{self.port}"
        if isinstance(source, Path):
            env = {"XDG_STATE_HOME": str(source.parent / "state")} | (env or {})
        super().__init__("run", source, "--preview-address", self.address, *flags, env=env)

    def __enter__(self):
        try:
            self.wait_for_log("the preview is at")
        except AssertionError:
            self.__exit__(AssertionError)
            raise
        return self

    def send_request(self, path, body=None, headers=None):
        """Returns the status, the body and the headers."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        with closing(connection):
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read(), response.headers

    def send_command(self, command, query="", **fields):
        body = json.dumps({"command": command, **fields})
        return json.loads(self.send_request(f"/command{query}", body, JSON_HEADERS)[1])

    def execute_command(self, command, **fields):
        assert self.send_command(command, **fields) == {"ok": True}

    def get_displayed_result(self):
        """Returns the result of a recorded video's displayed frame, with its playback fields."""
        headers = self.send_request("/frame?after_sequence=0&pixels=0")[2]
        playback = json.loads(unquote(headers["X-Frame-Metadata"]))["playback"]
        return json.loads(headers["X-Result"]) | playback

    def wait_until_ended(self):
        wait_until(lambda: self.get_displayed_result()["ended"])

    def download_results(self):
        return [json.loads(line) for line in self.send_request("/results.jsonl")[1].splitlines()]
