"""What the watch costs, beside a server that is idle and beside one that is asked every two seconds."""

import json
import os
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from serving import Home, serving
from setting import limit, rocbake_binary

SECONDS = 300


def process_of_the_watch(home: Home) -> Path:
    state = next((home.path / "systemd").glob("rocbake-watch.*.state"))
    return Path("/proc") / state.read_text().split()[2]


def seconds_computed(process: Path) -> float:
    """This counts the programs that it has run too."""
    fields = (process / "stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def share_of_a_core(process: Path, meanwhile: Callable[[], None]) -> float:
    start, before = time.monotonic(), seconds_computed(process)
    while time.monotonic() < start + SECONDS:
        meanwhile()
        time.sleep(2)
    return 100 * (seconds_computed(process) - before) / (time.monotonic() - start)


def peak_megabytes(process: Path) -> float:
    line = next(line for line in (process / "status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024 / 1e6


def watch() -> None:
    with serving(rocbake_binary, 0) as home:

        def ask() -> None:
            request = json.dumps({"prompt": "Once upon a time", "n_predict": 4}).encode()
            urllib.request.urlopen(f"http://127.0.0.1:{home.port}/completion", request).close()

        process = process_of_the_watch(home)
        limit("the watch, beside an idle server", share_of_a_core(process, lambda: None), 0.1, "% of a core")
        limit("the watch, beside a server in use", share_of_a_core(process, ask), 0.1, "% of a core")
        limit("the watch's peak memory", peak_megabytes(process), 20, "MB")
