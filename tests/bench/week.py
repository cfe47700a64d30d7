"""A week of nights. A new ROCm appears on each, two edit a header of every HIP file, and the others edit one file."""

import gzip
import shutil
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hand
import history
from setting import (
    TARBALL,
    TESTBED,
    bench,
    earlier_binary,
    megabytes_in,
    mirror,
    padded_tarball,
    rocbake,
    rocbake_binary,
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
    bench.fresh(name)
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
    history.git(repo, "commit", "-qam", f"Night {night}")
    history.git(repo, "tag", f"b9000{night}")


def source() -> None:
    def first_fetch() -> float:
        with mirror(TARBALL.parent) as url:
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


def run_week(name: str, binary: str, *flags: str) -> float:
    """Gives the peak disk. The bytes that were downloaded are kept as a figure too."""
    repo = bench.fresh("week-source")
    history.git(repo, "clone", "-q", "-c", "uploadpack.allowFilter=true", str(long_history()), ".")
    offered = bench.fresh("week-mirror")
    tarballs = {}
    with mirror(offered) as url:
        home = nightly_home("week", url, repo)
        with sizes_of(home) as sizes:
            for night in range(1, 8):
                offer(offered, night)
                release(repo, night, HEADER if night in HEADER_NIGHTS else "cli.cpp")
                rocbake(home, "nightly", *flags, binary=binary)
                tarballs |= {file.name: file.stat().st_size for file in (home / "store/inputs/files").iterdir()}
    bench.figure(f"{name}-bytes", lambda: sum(tarballs.values()) / 1e6 + received(home / "store/inputs/git"))
    bench.fresh("week")
    return max(sizes)


def week() -> None:
    ours = bench.figure("week-disk", lambda: run_week("week", rocbake_binary, "--rocm-every", "7"))
    earlier = bench.figure("earlier-week-disk", lambda: run_week("earlier-week", earlier_binary))
    # The hand recipe is given the benefit of one clone, and of pulls that cost nothing.
    by_hand = 7 * padded_tarball().stat().st_size / 1e6 + bench.figure("clone", cloned)
    row("a week: bytes downloaded", by_hand, bench.figure("week-bytes", float), 0.2, "MB")
    row("a week: peak disk, against the earlier rocbake", earlier, ours, 0.3, "MB")


def nights() -> None:
    """Runs each kind of night once on real ggml, and adds up the processor time."""
    repo = bench.root / "nights-source"
    offered = bench.root / "nights-mirror"
    if not repo.exists():
        history.git(bench.fresh(repo.name), "clone", "-q", str(TESTBED / "llama.git"), ".")
        offer(bench.fresh(offered.name), 1)
    with mirror(offered) as url:
        home = set_up("nights", url, repo)
        (home / "bench.toml").write_text(RECIPE)

        def night(number: int, file: str) -> None:
            release(repo, number, file)
            rocbake(home, "nightly", "--rocm-every", "7")

        new_rocm = bench.work("night-rocm", lambda: night(1, HEADER))
        one_file = bench.work("night-file", lambda: night(2, "ggml/src/ggml-cuda/rope.cu"))
        header = bench.work("night-header", lambda: night(3, HEADER))
        by_hand = bench.work("night-download", lambda: hand.download(bench, url + next(offered.glob("*.gz")).name))
        bench.fresh("hand-download")
    by_hand += bench.work("night-by-hand", lambda: hand.first_build(bench, TARBALL, TESTBED / "llama.git"))
    for kind, seconds in [("a new ROCm", new_rocm), ("a header", header), ("one file", one_file)]:
        print(f"{f'processor time of a night with {kind}':44} {by_hand:8.1f} s  {seconds:8.1f} s")
    row("a week: processor time", 7 * by_hand, new_rocm + 2 * header + 4 * one_file, 0.4)
