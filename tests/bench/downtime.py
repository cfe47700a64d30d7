"""How long the service is away during one good upgrade, with a model that takes 20 s to load."""

import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

from setting import TESTBED, bench, released_binary, rocbake_binary, row
from timing import SYSTEM

STAND_INS = Path(__file__).resolve().parent.parent / "systemd"
PROGRAMS = ["llama-server", "llama-bench", "llama-perplexity"]
SECONDS_TO_LOAD = 20


def release(source: Path, tag: str) -> None:
    git = ["git", "-C", str(source), "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for words in (["add", "-A"], ["commit", "-q", "--allow-empty", "-m", tag], ["tag", tag]):
        subprocess.run(git + words, check=True)


def make_source(home: Path) -> Path:
    """The slim source, with Debian's programs behind scripts that note each load of the model and slow it down."""
    source = home / "source"
    subprocess.run(["git", "clone", "-q", TESTBED / "slim.git", source], check=True)
    for name in PROGRAMS:
        script = source / name
        script.write_text(
            f'#!/bin/sh\ncase "$*" in *.gguf*) echo >>{home}/loads; /bin/sleep {SECONDS_TO_LOAD};; esac\n'
            f'exec {TESTBED}/programs/bin/{name} "$@"\n'
        )
        script.chmod(0o755)
        with (source / "CMakeLists.txt").open("a") as project:
            project.write(f"file(COPY {name} DESTINATION ${{CMAKE_BINARY_DIR}}/bin)\n")
    release(source, "v1.0.0")
    return source


def is_healthy(port: int) -> bool:
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
    except OSError:
        return False


def seconds_away(binary: str) -> float:
    home = bench.fresh("downtime")
    source = make_source(home)
    (home / ".config/rocbake").mkdir(parents=True)
    (home / ".config/rocbake/config.toml").write_text(f'mirrors = {{ rocm = "{TESTBED}/mirror", source = "{source}" }}')
    (home / "rocbake.toml").write_text('targets = ["gfx1151"]')
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {"HOME": str(home), "USER": "me", "PATH": f"{STAND_INS}:{SYSTEM['PATH']}"}

    def run(line: str) -> None:
        bench.time([binary, *line.split()], cwd=home, env=env)

    try:
        run("build")
        run(f"service install --model {TESTBED}/trained.gguf -- --port {port} -c 1024")
        # After this, the figures of the last good build are known, as they are after any night.
        run("check --gate perplexity")
        release(source, "v1.1.0")
        (home / "loads").write_text("")
        upgrade = threading.Thread(target=run, args=["upgrade"])
        upgrade.start()
        away = 0.0
        while upgrade.is_alive():
            start = time.monotonic()
            was_healthy = is_healthy(port)
            time.sleep(0.2)
            away += 0 if was_healthy else time.monotonic() - start
        if '"promoted"' not in (home / ".local/share/rocbake/nightly.jsonl").read_text():
            raise SystemExit(f"the upgrade was not promoted: see {bench.root}/bench.log")
        print(f"{binary} loaded the model {len((home / 'loads').read_text())} times", flush=True)
        return away
    finally:
        subprocess.run([STAND_INS / "systemctl", "--user", "power-cut"], env=env, check=False)
        shutil.rmtree(home)


def downtime() -> None:
    released = bench.figure("downtime-released", lambda: seconds_away(released_binary))
    ours = bench.figure("downtime", lambda: seconds_away(rocbake_binary))
    row("downtime of an upgrade, beside 0.1.0's", released, ours, 0.30)
