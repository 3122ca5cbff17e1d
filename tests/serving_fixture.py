"""The real server, on a free loopback port.

from tests.serving_fixture import start_server  # noqa: F401

def test_it(start_server):
    server = start_server(run_folder, "--workers", 2)
    server.post("/v1/predict", {"rows": [row]})["p_click"]
"""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress

import pytest


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.002)
    return value


class Server:
    def __init__(self, model, *options, env=None):
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        command = [sys.executable, "-m", "clickodds", "serve", model, "--port", 0, *options]
        environment = {name: value for name, value in os.environ.items() if name != "CLICKODDS_TOKEN"}
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=self._log, stderr=self._log, env=environment | (env or {})
        )
        try:
            self.port = wait_for(self._ready, 600)  # the first start compiles
        except BaseException:
            self.close()
            raise

    def _ready(self):
        assert self.process.poll() is None, self.log()
        if found := re.search(r"Listening on http://127\.0\.0\.1:(\d+)", self.log()):
            self.port = int(found[1])
            with suppress(ConnectionError):
                return self.request("GET", "/readyz")[0] == 200 and self.port
        return None

    def log(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)

    def begin(self, headers, body):
        """A socket on which a prediction has been asked for, byte by byte as given."""
        sent = socket.create_connection(("127.0.0.1", self.port), timeout=20)
        sent.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\n%b\r\n\r\n%b" % (headers, body))
        return sent

    def request(self, method, path, body=None, headers=None, connection=None):
        """The status and the reply. A dict is sent as JSON, and a reply in JSON is decoded."""
        with ExitStack() as stack:
            connection = connection or stack.enter_context(closing(self.connect()))
            connection.request(
                method, path, json.dumps(body).encode() if isinstance(body, dict) else body, headers or {}
            )
            reply = connection.getresponse()
            text = reply.read().decode()
        return reply.status, json.loads(text) if "json" in reply.getheader("content-type", "") else text

    def get(self, path, **options):
        status, reply = self.request("GET", path, **options)
        assert status == 200, reply
        return reply

    def post(self, path, body, **options):
        status, reply = self.request("POST", path, body, **options)
        assert status == 200, reply
        return reply

    def version(self):
        return self.get("/healthz")["model"]

    def close(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self._log.close()


@pytest.fixture
def start_server():
    pytest.importorskip("granian")
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(closing(Server(*arguments, **options)))
