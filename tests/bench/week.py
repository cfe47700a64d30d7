"""A week of nights. A new ROCm appears on each, two edit a header of every HIP file, and the others edit one file."""

import gzip
import shutil
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import history
from setting import (
    TARBALL,
    TESTBED,
    bench,
    limit,
    megabytes_in,
    mirror,
    padded_tarball,
    rocbake,
    row,
    set_up,
)

HEADER = "ggml/src/ggml-cuda/common.cuh"
HEADER_NIGHTS = (3, 6)
RECIPE = 'targets = ["gfx1151"]\ntoolchain.version = "nightly"\nsource.ref = "nightly"\n'


def long_history() -> Path:
    repo = bench.root / "history"
    if not (repo / "CMakeLists.txt").exists():
        history.write(TESTBED / "slim.git", TESTBED / "llama.git", bench.fresh("history"))
    return repo


def received(git_folder: Path) -> float:
    """What a server sent is kept as packs."""
    return sum(pack.stat().st_size for pack in git_folder.rglob("*.pack")) / 1e6


def cloned() -> float:
    folder = bench.fresh("clone")
    bench.time(["git", "clone", "-q", "--no-local", str(long_history()), "."], cwd=folder)
    return received(folder)


def nightly_home(name: str, url: str, repo: Path) -> Path:
    home = set_up(name, url, repo)
    (home / "bench.toml").write_text(RECIPE)
    return home


def offer(folder: Path, night: int) -> None:
    """Puts that night's ROCm in place of the last. One more file in front gives it other bytes."""
    for old in folder.glob("*.tar.gz"):
        old.unlink()
    name = f"therock-dist-linux-gfx1151-11.0.0a2099010{night}.tar.gz"
    with (folder / name).open("wb") as output, padded_tarball().open("rb") as rest:
        output.write(gzip.compress(tarfile.TarInfo(f"./night{night}").tobuf(tarfile.GNU_FORMAT)))
        shutil.copyfileobj(rest, output, 1 << 22)
    (folder / "index.html").write_text(name)


def release(repo: Path, night: int, file: str) -> None:
    with (repo / file).open("a") as text:
        text.write(f"static constexpr int edited_on_night_{night} = {night};\n")
    publish(repo, night)


def publish(repo: Path, night: int) -> None:
    history.git(repo, "commit", "-qam", f"Night {night}")
    history.git(repo, "tag", f"b9000{night}")


def source() -> None:
    def first_fetch() -> float:
        with mirror(TARBALL.parent) as url:
            bench.fresh("first-fetch")
            home = nightly_home("first-fetch", url, long_history())
            rocbake(home, "plan", "--rocm", "stable")
        return received(home / "store/inputs/git")

    row(
        "bytes of the first source fetch",
        bench.figure("clone", cloned),
        bench.figure("fetched", first_fetch),
        0.25,
        "MB",
    )


@contextmanager
def sizes_of(folder: Path) -> Iterator[list[float]]:
    """Measures the folder once a second."""
    sizes: list[float] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(1):
            sizes.append(megabytes_in(folder))

    threading.Thread(target=watch, daemon=True).start()
    yield sizes
    done.set()


def run_week(*flags: str) -> float:
    """Gives the peak disk. The bytes that were downloaded are kept as a figure too."""
    repo = bench.fresh("week-source")
    history.git(repo, "clone", "-q", "-c", "uploadpack.allowFilter=true", str(long_history()), ".")
    offered = bench.fresh("week-mirror")
    tarballs = {}
    with mirror(offered) as url:
        bench.fresh("week")
        home = nightly_home("week", url, repo)
        with sizes_of(home) as sizes:
            for night in range(1, 8):
                offer(offered, night)
                release(repo, night, HEADER if night in HEADER_NIGHTS else "cli.cpp")
                rocbake(home, "nightly", "--no-model", *flags)
                tarballs |= {file.name: file.stat().st_size for file in (home / "store/inputs/files").iterdir()}
    bench.figure("week-bytes", lambda: sum(tarballs.values()) / 1e6 + received(home / "store/inputs/git"))
    bench.fresh("week")
    return max(sizes)


def week() -> None:
    ours = bench.figure("week-disk", lambda: run_week("--rocm-every", "7"))
    # The hand recipe is given the benefit of one clone, and of pulls that cost nothing.
    by_hand = 7 * padded_tarball().stat().st_size / 1e6 + bench.figure("clone", cloned)
    row("a week: bytes downloaded", by_hand, bench.figure("week-bytes", float), 0.2, "MB")
    limit("a week: peak disk", ours, 5000, "MB")
