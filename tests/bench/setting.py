"""What the benchmark's parts share: the tarball, a mirror, a home for rocbake, and the form of a row."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from timing import SYSTEM, Bench

TESTBED = Path("/testbed")
TARBALL = next((TESTBED / "plain-mirror").glob("*.tar.gz"))

rocbake_binary, released_binary, *words = sys.argv[1:]
bench = Bench(TESTBED / "bench", jobs=len(os.sched_getaffinity(0)))


def padded_tarball() -> Path:
    """The tarball with ballast, alone in a mirror."""
    folder = bench.root / "padded"
    if not (folder / "index.html").exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        script = Path(__file__).with_name("ballast.py")
        subprocess.run([sys.executable, script, TARBALL, bench.fresh("padded") / TARBALL.name], check=True)
        (folder / "index.html").write_text(TARBALL.name)
    return folder / TARBALL.name


@contextmanager
def mirror(folder: Path, *rate: int) -> Iterator[str]:
    script = Path(__file__).parent.parent / "testbed/serve.py"
    with subprocess.Popen(
        [sys.executable, script, folder, *map(str, rate)], stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def set_up(name: str, url: str, repo: Path | str) -> Path:
    """A folder with a recipe and a configuration, whose store is `store` inside it."""
    home = bench.root / name
    (home / "rocbake").mkdir(parents=True, exist_ok=True)
    (home / "bench.toml").write_text('targets = ["gfx1151"]\npatches = ["fattn-occupancy", "fattn-mma-512"]\n')
    mirrors = f'rocm = "{url}", ui = "{url}ui", source = "{repo}", vulkan = "{TESTBED}/vulkan"'
    config = f'jobs = {bench.jobs}\nmirrors = {{ {mirrors} }}\ncache.dir = "{home}/ccache"\n'
    (home / "rocbake/config.toml").write_text(config)
    return home


def environment(home: Path, store: str = "store") -> dict[str, str]:
    return SYSTEM | {"XDG_CONFIG_HOME": str(home), "ROCBAKE_HOME": str(home / store)}


def rocbake(home: Path, command: str, *flags: str, store: str = "store") -> float:
    return bench.time([rocbake_binary, command, "bench.toml", *flags], cwd=home, env=environment(home, store))


def megabytes_in(folder: Path) -> float:
    """A file that vanishes while `du` counts is no error."""
    output = subprocess.run(["du", "-sB1", folder], capture_output=True, check=False).stdout
    return int(output.split()[0]) / 1e6 if output else 0


def row(work: str, baseline: float, ours: float, goal: float, unit: str = "s") -> None:
    verdict = "met" if ours / baseline <= goal else "MISSED"
    figures = f"{baseline:8.1f} {unit:2} {ours:8.1f} {unit:2} {ours / baseline:7.3f}x"
    print(f"{work:44} {figures}   goal {goal:.2f}x {verdict}", flush=True)


def limit(work: str, value: float, goal: float, unit: str) -> None:
    print(
        f"{work:44} {'':10} {value:8.3g} {unit:12} goal {goal:g} {unit} {'met' if value <= goal else 'MISSED'}",
        flush=True,
    )
