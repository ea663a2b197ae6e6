"""A live Label Studio, on this machine alone."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

TOKEN = "0123456789abcdef"
OFFLINE = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}
SECONDS_TO_START = 400


@contextmanager
def label_studio():
    """Yields a function that calls its API: a POST where it is given a body, and else a GET."""
    if not shutil.which("label-studio"):
        pytest.skip("needs label-studio on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def request(path, items=None, **fields):
        body = json.dumps(items or fields).encode() if items or fields else None
        headers = {"Authorization": f"Token {TOKEN}", "Content-Type": "application/json"}
        with urlopen(Request(f"http://127.0.0.1:{port}/api/{path}", body, headers)) as response:
            return json.load(response)

    command = f"label-studio start --no-browser --internal-host 127.0.0.1 --port {port} --enable-legacy-api-token"
    command += f" --username test@example.test --password not-a-secret --user-token {TOKEN}"
    environment = os.environ | OFFLINE | {"LABEL_STUDIO_BASE_DATA_DIR": str(Path("label-studio").resolve())}
    with subprocess.Popen(command.split(), env=environment) as server:
        try:
            deadline = time.monotonic() + SECONDS_TO_START
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(1)
            yield request
        finally:
            server.kill()
