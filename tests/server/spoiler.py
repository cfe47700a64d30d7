"""Runs the testbed's real llama-server behind a proxy that plants one fault.

usage: spoiler.py FAULT ARGUMENTS...
"""

import json
import os
import re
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
HAS_LOST_ITS_DEVICE = threading.Event()


def spoil(request: dict[str, Any]) -> None:
    message = request["messages"][0]
    if FAULT == "crash":
        SERVER.kill()
        os.abort()
    if FAULT == "hang":
        SERVER.send_signal(signal.SIGSTOP)
    if FAULT == "forget":
        message["content"] = message["content"][-300:]
    if FAULT == "crash-on-a-system-message" and message["role"] == "system":
        SERVER.kill()
        os.abort()
    if FAULT == "crash-at-depth" and len(json.dumps(request["messages"])) > 1200:
        SERVER.kill()
        os.abort()
    if FAULT == "crash-with-two":
        QUESTIONS_IN_FLIGHT.append(message["content"])
        time.sleep(0.1)
        if len(QUESTIONS_IN_FLIGHT) > 1:
            SERVER.kill()
            os.abort()
    if FAULT == "second-turn" and len(request["messages"]) > 2:
        request |= {"temperature": 100, "top_k": 0, "top_p": 1, "min_p": 0}
    if FAULT == "bad-sampler" and request["temperature"] > 0:
        request |= {"temperature": 100, "top_k": 0, "top_p": 1, "min_p": 0}
    if FAULT == "never-stop":
        request["ignore_eos"] = True
    if FAULT == "reread":
        request["cache_prompt"] = False
    if FAULT == "ignore-the-schema":
        request.pop("response_format", None)
    if FAULT == "mix-up":
        QUESTIONS_IN_FLIGHT.append(message["content"])
        time.sleep(0.2)
        message["content"] = QUESTIONS_IN_FLIGHT[0]


def fail_in_use(prompt: str) -> None:
    if "lose the device" in prompt:
        print("ggml_vulkan: device lost on Vulkan0", flush=True)
        HAS_LOST_ITS_DEVICE.set()
    else:
        SERVER.kill()
        os.abort()


def spoil_the_answer(path: str, answer: bytes) -> bytes:
    if FAULT == "cut-the-stream" and answer.startswith(b"data:"):
        return b"\n\n".join(answer.split(b"\n\n")[:3])
    if FAULT == "no-usage":
        return re.sub(rb'"completion_tokens":\d+', b'"completion_tokens":0', answer)
    if FAULT == "garbled-runs" and path == "/completion":
        return json.dumps(json.loads(answer) | {"content": "G" * 64}).encode()
    if FAULT == "renamed-keys":
        return answer.replace(b'"timings"', b'"stats"').replace(b'"default_generation_settings"', b'"defaults"')
    return answer


class Proxy(BaseHTTPRequestHandler):
    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command == "POST":
            print("spoiler: a request", flush=True)
        if FAULT == "fails-in-use" and self.path == "/completion" and b"by day" in body:
            fail_in_use(json.loads(body)["prompt"])
        if HAS_LOST_ITS_DEVICE.is_set() and self.command == "POST":
            self.send_error(500)
            return
        if self.path == "/v1/chat/completions" and b"messages" in body:
            request = json.loads(body)
            spoil(request)
            body = json.dumps(request).encode()
        path = "/gone" if FAULT == "no-messages" and self.path == "/v1/messages" else self.path
        key = f"Bearer {os.environ['LLAMA_API_KEY']}" if FAULT == "ignore-the-key" else self.headers["Authorization"]
        start = time.monotonic()
        inner = HTTPConnection("127.0.0.1", INNER_PORT)
        try:
            inner.request(self.command, path, body, {"Authorization": key or ""})
        except ConnectionRefusedError:
            return
        response = inner.getresponse()
        answer = spoil_the_answer(path, response.read())
        QUESTIONS_IN_FLIGHT.clear()
        if FAULT == "slow-by-the-clock" and path == "/completion":
            time.sleep(2 * (time.monotonic() - start))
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
