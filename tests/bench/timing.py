"""Runs and times commands, and keeps each figure so that a long benchmark can be taken up again."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SYSTEM = {"PATH": "/usr/local/bin:/usr/bin"}


@dataclass
class Bench:
    root: Path
    jobs: int
    peak_megabytes: float = 0
    """The most memory that the last command held."""

    def fresh(self, name: str) -> Path:
        folder = self.root / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder

    def time(self, command: list[str], cwd: Path, env: dict[str, str] = SYSTEM) -> float:
        os.sync()  # No command pays for the writes of the one before it.
        log = self.root / "bench.log"
        with log.open("a") as output:
            start = time.monotonic()
            child = subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=output)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.monotonic() - start
        if status != 0:
            raise SystemExit(f"{' '.join(command)} failed: see {log}")
        self.peak_megabytes = usage.ru_maxrss / 1024
        return seconds

    def figure(self, name: str, measure: Callable[[], float]) -> float:
        file = self.root / "figures" / f"{name}.json"
        if not file.exists():
            value = measure()
            file.parent.mkdir(exist_ok=True)
            file.write_text(json.dumps(value))
        return float(json.loads(file.read_text()))
