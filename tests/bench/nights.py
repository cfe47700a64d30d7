"""The time of each kind of night on real ggml, and of the builds that can reuse a night's work."""

import shutil
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import hand
import header_edits
import history
from setting import TARBALL, TESTBED, bench, limit, mirror, rocbake, row
from week import HEADER_NIGHTS, nightly_home, offer, publish, release

ONE_FILE = "ggml/src/ggml-cuda/rope.cu"


def new_kernel(repo: Path) -> None:
    """It changes the file's GPU code, so none that was kept can be used."""
    with (repo / ONE_FILE).open("a") as text:
        text.write("__global__ void added_kernel(int * x) { *x = 1; }\n")


def nights() -> None:
    repo = bench.root / "nights-source"
    offered = bench.root / "nights-mirror"
    if not offered.exists():
        history.git(bench.fresh(repo.name), "clone", "-q", str(TESTBED / "llama.git"), ".")
        release(repo, 1, ONE_FILE)
        offer(bench.fresh(offered.name), 1)
    with mirror(offered) as url:
        home = nightly_home("nights", url, repo)
        tarball = url + next(offered.glob("*.gz")).name
        hand_download = bench.figure("night-hand-download", lambda: hand.download(bench, tarball))
        bench.fresh("hand-download")
        hand_build = bench.figure("night-hand-build", lambda: hand.first_build(bench, TARBALL, repo))
        each_kind(home, repo, hand_download, hand_build)
        reuse(home, hand_build)
    across_releases(hand_build)


def each_kind(home: Path, repo: Path, hand_download: float, hand_build: float) -> None:
    def night() -> float:
        return rocbake(home, "nightly", "--no-model", "--rocm-every", "7")

    def night_after(edit: Callable[[Path], None], number: int) -> float:
        edit(repo)
        publish(repo, number)
        return night()

    by_hand = hand_download + hand_build
    download = bench.figure("night-download", lambda: rocbake(home, "fetch"))
    first = bench.figure("night-first", night)
    row("first build", hand_build, first, 0.80)
    row("a night with a new ROCm", by_hand, download + first, 1)

    one_file = bench.figure("night-file", partial(night_after, new_kernel, 2))
    make = bench.figure("night-make", lambda: hand.rebuild(bench, repo, "master"))
    row("a night that changes one file", hand_build, one_file, 0.03)
    limit(f"the same, beyond make's {make:.1f} s", one_file - make, 5, "s")

    headers = []
    for number, edit in enumerate(header_edits.ALL, start=3):
        headers.append(bench.figure(f"night-{edit.__name__}", partial(night_after, edit, number)))
        row(f"a night with a {edit.__name__.replace('_', ' ')} in a header", hand_build, headers[-1], 0.30)
    header = statistics.mean(headers)
    row("the mean of those", hand_build, header, 0.30)

    other_nights = 7 - 1 - len(HEADER_NIGHTS)
    week = download + first + len(HEADER_NIGHTS) * header + other_nights * one_file
    row("a week: time", 7 * by_hand, week, 0.21)


def reuse(home: Path, hand_build: float) -> None:
    def second_store() -> float:
        shutil.rmtree(home / "second", ignore_errors=True)
        rocbake(home, "fetch", store="second")
        return rocbake(home, "build", store="second")

    def milliseconds(*variants: tuple[str, ...]) -> float:
        return 1000 * statistics.median(rocbake(home, "build", "--offline", *flags) for flags in variants * 10)

    row("a new profile (rpc)", hand_build, bench.figure("profile", lambda: rocbake(home, "build", "-p", "rpc")), 0.025)
    row("a second store with a shared cache", hand_build, bench.figure("second", second_store), 0.10)
    limit("a switch to a built variant", bench.figure("switch", lambda: milliseconds(("-p", "rpc"), ())), 100, "ms")
    limit("nothing changed", bench.figure("nothing", lambda: milliseconds(())), 50, "ms")


def across_releases(hand_build: float) -> None:
    home = nightly_home("releases", f"{TARBALL.parent}/", TESTBED / "llama.git")
    (home / "bench.toml").write_text('targets = ["gfx1151"]\n')
    rocbake(home, "build", "--ref", "v0.27.0")
    upgrade = bench.figure("releases", lambda: rocbake(home, "build", "--ref", "v1.1.1"))
    row("from ggml 0.27 to 1.1", hand_build, upgrade, 1)
