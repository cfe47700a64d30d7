"""Stands in for Hugging Face's hub, on loopback. Prints its address.

usage: hub.py FOLDER

FOLDER/OWNER/REPO/ holds a repository's files. As on the real hub, listings come in pages, files come from another
host, and a stranger is told 401 for a repository that does not exist. Some files change how it behaves:

  OWNER/REPO/.gated   only TOKEN gets the files
  OWNER/REPO/.listed  more paths to list, one a line
  busy                each line has one request answered with 429
  limited             one request is answered with 429, and any in the next two seconds with 403
  portal              the files are answered with a web page
  spoil               the first byte of each file is wrong
  rate                bytes a second for each connection

Each request is added to FOLDER/requests, and each piece that is sent to FOLDER/sent.
"""

import hashlib
import json
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

FOLDER = Path(sys.argv[1])
TOKEN = "hf_good"
PAGE = 2
BLOCK = 1 << 16


@cache
def digest(path: Path, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_of(path: Path) -> str:
    return digest(path, path.stat().st_mtime_ns)


def files_of(repo: Path) -> list[Path]:
    return sorted(path for path in repo.rglob("[!.]*") if path.is_file())


def commit_of(repo: Path) -> str:
    return hashlib.sha1("".join(map(hash_of, files_of(repo))).encode()).hexdigest()


def note(name: str, line: object) -> None:
    with (FOLDER / name).open("a") as file:
        print(line, file=file)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        note("requests", f"{self.headers['Host']} {self.command} {self.path} {self.headers.get('Authorization', '')}")
        self.answer()

    do_HEAD = do_GET

    def answer(self) -> None:
        raise NotImplementedError

    def reply(self, status: int, body: Any, headers: dict[str, str] | None = None) -> None:
        content = json.dumps(body).encode()
        self.start(status, {"Content-Length": str(len(content)), **(headers or {})})
        if self.command == "GET":
            self.wfile.write(content)

    def start(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def refuse(self, status: int, code: str) -> None:
        self.reply(status, {"error": code}, {"X-Error-Code": code, "Retry-After": "0"})

    def log_message(self, *_: object) -> None:
        pass


class Hub(Handler):
    def answer(self) -> None:
        busy = FOLDER / "busy"
        if busy.exists() and (lines := busy.read_text().splitlines(keepends=True)):
            busy.write_text("".join(lines[1:]))
            return self.refuse(429, "TooManyRequests")
        if (limited := FOLDER / "limited").exists():
            if not limited.read_text():
                limited.write_text(str(time.monotonic() + 2))
                return self.reply(429, "", {"RateLimit": '"api";r=0;t=2'})
            if time.monotonic() < float(limited.read_text()):
                return self.refuse(403, "TooSoon")
        if self.headers.get("Authorization") == "Bearer hf_expired":
            return self.refuse(401, "ExpiredToken")
        address = urlsplit(self.path)
        pattern = r"(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)"
        match = re.fullmatch(pattern, unquote(address.path))
        has_token = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if not match or not (repo := FOLDER / match[1]).is_dir():
            return self.refuse(404 if has_token else 401, "RepoNotFound")
        if match[3] not in ("main", commit_of(repo)):
            return self.refuse(404, "RevisionNotFound")
        is_shut = (repo / ".gated").exists() and not has_token
        if match[2] == "revision":
            siblings = [{"rfilename": str(path.relative_to(repo))} for path in files_of(repo)]
            return self.reply(200, {"id": match[1], "sha": commit_of(repo), "siblings": siblings})
        if match[2] == "tree":
            return self.list_a_page(repo, int(parse_qs(address.query).get("cursor", ["0"])[0]), is_shut)
        if is_shut:
            return self.refuse(401, "GatedRepo")
        return self.redirect(repo, repo / match[4])

    def list_a_page(self, repo: Path, cursor: int, is_shut: bool) -> None:
        listed = repo / ".listed"
        named = [(str(path.relative_to(repo)), path) for path in files_of(repo)]
        named += [(name, named[0][1]) for name in listed.read_text().split()] if listed.exists() else []
        entries = []
        for name, path in named[cursor : cursor + PAGE]:
            size = path.stat().st_size
            large = {"oid": "*" * 64 if is_shut else hash_of(path), "size": size, "pointerSize": 134}
            entries.append({"type": "file", "oid": hash_of(path)[:40], "size": size, "path": name, "lfs": large})
        page = f"http://{self.headers['Host']}{urlsplit(self.path).path}?recursive=true&cursor={cursor + PAGE}"
        self.reply(200, entries, {"Link": f'<{page}>; rel="next"'} if cursor + PAGE < len(named) else {})

    def redirect(self, repo: Path, path: Path) -> None:
        if not path.is_file():
            return self.refuse(404, "EntryNotFound")
        headers = {
            "Location": f"http://127.0.0.2:{STORAGE.server_port}/{quote(str(path.relative_to(FOLDER)))}?signature=1",
            "X-Repo-Commit": commit_of(repo),
            "X-Linked-Etag": f'"{hash_of(path)}"',
            "X-Linked-Size": str(path.stat().st_size),
        }
        self.reply(302, "Found", headers)


class Storage(Handler):
    def answer(self) -> None:
        if (FOLDER / "portal").exists():
            return self.reply(200, "<html>Log in", {"Content-Type": "text/html"})
        path = FOLDER / unquote(urlsplit(self.path).path)[1:]
        size = path.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, end = (int(asked[1]), min(size, int(asked[2] or size) + 1)) if asked else (0, size)
        headers = {"Accept-Ranges": "bytes", "ETag": f'"{hash_of(path)}"', "Content-Length": str(end - start)}
        if asked:
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        self.start(206 if asked else 200, headers)
        if self.command == "GET":
            self.send_part(path, start, end)

    def send_part(self, path: Path, start: int, end: int) -> None:
        rate = FOLDER / "rate"
        pause = BLOCK / float(rate.read_text()) if rate.exists() else 0
        # What lies in a socket's buffer counts as sent, so that is kept as small as a real line's would be.
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BLOCK)
        with path.open("rb") as file:
            file.seek(start)
            for position in range(start, end, BLOCK):
                block = file.read(min(BLOCK, end - position))
                is_spoilt = position == 0 and (FOLDER / "spoil").exists()
                self.wfile.write(b"?" + block[1:] if is_spoilt else block)
                note("sent", len(block))
                time.sleep(pause)


STORAGE = ThreadingHTTPServer(("127.0.0.2", 0), Storage)
threading.Thread(target=STORAGE.serve_forever, daemon=True).start()
server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
