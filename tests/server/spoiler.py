"""Runs the testbed's real llama-server behind a proxy that plants one fault.

usage: spoiler.py FAULT ARGUMENTS...
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

FAULT, *ARGUMENTS = sys.argv[1:]
PORT = int(ARGUMENTS[ARGUMENTS.index("--port") + 1])
with socket.create_server(("127.0.0.1", 0)) as probe:
    INNER_PORT = probe.getsockname()[1]
SERVER = subprocess.Popen(["/testbed/programs/bin/llama-server", *ARGUMENTS, "--port", str(INNER_PORT)])
QUESTIONS_IN_FLIGHT: list[str] = []


def spoil(request: dict[str, Any]) -> None:
    message = request["messages"][0]
    if FAULT == "crash":
        SERVER.kill()
        os.abort()
    if FAULT == "hang":
        SERVER.send_signal(signal.SIGSTOP)
    if FAULT == "forget":
        message["content"] = message["content"][-300:]
    if FAULT == "ignore-the-schema":
        request.pop("response_format", None)
    if FAULT == "mix-up":
        QUESTIONS_IN_FLIGHT.append(message["content"])
        time.sleep(0.2)
        message["content"] = QUESTIONS_IN_FLIGHT[0]


class Proxy(BaseHTTPRequestHandler):
    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/v1/chat/completions":
            request = json.loads(body)
            spoil(request)
            body = json.dumps(request).encode()
        inner = HTTPConnection("127.0.0.1", INNER_PORT)
        try:
            inner.request(self.command, self.path, body, {"Authorization": self.headers.get("Authorization", "")})
        except ConnectionRefusedError:
            return
        response = inner.getresponse()
        answer = response.read()
        QUESTIONS_IN_FLIGHT.clear()
        if FAULT == "cut-the-stream" and answer.startswith(b"data:"):
            answer = b"\n\n".join(answer.split(b"\n\n")[:3])
        self.send_response(response.status)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_: object) -> None:
        """The last line of the log is to be the real server's."""

    do_GET = do_POST = forward


def halt_it_half_of_the_time() -> None:
    while True:
        for number in (signal.SIGSTOP, signal.SIGCONT):
            SERVER.send_signal(number)
            time.sleep(0.005)


if FAULT == "slow":
    threading.Thread(target=halt_it_half_of_the_time, daemon=True).start()
ThreadingHTTPServer(("127.0.0.1", PORT), Proxy).serve_forever()
