"""Serves a folder on loopback, with ranges and an optional speed limit per connection. Prints its address.

usage: serve.py FOLDER [MEGABYTES_PER_SECOND]
"""

import os
import re
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])
RATE = float(sys.argv[2]) * 1e6 if len(sys.argv) > 2 else None
BLOCK = 1 << 18


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # A client may leave at any moment.
            super().handle()

    def do_HEAD(self) -> None:
        self.answer(with_body=False)

    def do_GET(self) -> None:
        self.answer(with_body=True)

    def answer(self, with_body: bool) -> None:
        path = FOLDER / (self.path[1:] or "index.html")
        if ".." in path.parts or not path.is_relative_to(FOLDER) or not path.is_file():
            return self.send_error(404)
        size = path.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, end = (int(asked[1]), min(size, int(asked[2] or size) + 1)) if asked else (0, size)
        self.send_response(206 if asked else 200)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("ETag", f'"{path.stat().st_mtime_ns}"')
        self.send_header("Content-Length", str(end - start))
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{size}")
        self.end_headers()
        if with_body:
            self.send_part(path, start, end)

    def send_part(self, path: Path, start: int, end: int) -> None:
        began, position = time.monotonic(), start
        with path.open("rb") as file:
            while position < end:
                count = min(end - position, BLOCK) if RATE else end - position
                position += os.sendfile(self.connection.fileno(), file.fileno(), position, count)
                if RATE:
                    time.sleep(max(0, began + (position - start) / RATE - time.monotonic()))

    def log_message(self, format: str, *args: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}/", flush=True)
server.serve_forever()
