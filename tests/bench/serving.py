"""A home with a service that runs Debian's llama-server and the trained model, under the stand-in for systemd."""

import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from setting import TESTBED, bench
from timing import SYSTEM

STAND_INS = Path(__file__).resolve().parent.parent / "systemd"
PROGRAMS = ["llama-server", "llama-bench", "llama-perplexity"]


class Home:
    def __init__(self, binary: str) -> None:
        self.binary = binary
        self.path = bench.fresh("serving")
        self.source = self.path / "source"
        self.env = {"HOME": str(self.path), "USER": "me", "PATH": f"{STAND_INS}:{SYSTEM['PATH']}"}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]

    def run(self, line: str) -> None:
        bench.time([self.binary, *line.split()], cwd=self.path, env=self.env)

    def release(self, tag: str) -> None:
        git = ["git", "-C", str(self.source), "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        for words in (["add", "-A"], ["commit", "-q", "--allow-empty", "-m", tag], ["tag", tag]):
            subprocess.run(git + words, check=True)

    def make_source(self, seconds_to_load: int) -> None:
        """The slim source, with Debian's programs behind scripts that note each load of the model and slow it down."""
        subprocess.run(["git", "clone", "-q", TESTBED / "slim.git", self.source], check=True)
        for name in PROGRAMS:
            script = self.source / name
            script.write_text(
                f'#!/bin/sh\ncase "$*" in *.gguf*) echo >>{self.path}/loads; /bin/sleep {seconds_to_load};; esac\n'
                f'exec {TESTBED}/programs/bin/{name} "$@"\n'
            )
            script.chmod(0o755)
            with (self.source / "CMakeLists.txt").open("a") as project:
                project.write(f"file(COPY {name} DESTINATION ${{CMAKE_BINARY_DIR}}/bin)\n")
        self.release("v1.0.0")


@contextmanager
def empty_home(binary: str, seconds_to_load: int) -> Iterator[Home]:
    home = Home(binary)
    home.make_source(seconds_to_load)
    config = home.path / ".config/rocbake/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f'mirrors = {{ rocm = "{TESTBED}/mirror", source = "{home.source}" }}')
    (home.path / "rocbake.toml").write_text('targets = ["gfx1151"]')
    try:
        yield home
    finally:
        subprocess.run([STAND_INS / "systemctl", "--user", "power-cut"], env=home.env, check=False)
        shutil.rmtree(home.path)


@contextmanager
def serving(binary: str, seconds_to_load: int) -> Iterator[Home]:
    with empty_home(binary, seconds_to_load) as home:
        home.run("build")
        home.run(f"service install --model {TESTBED}/trained.gguf -- --port {home.port} -c 1024")
        yield home
