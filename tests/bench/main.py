"""The benchmark's rows. `run` starts this inside the testbed."""

import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import hand
from setting import TARBALL, TESTBED, bench, limit, megabytes_in, mirror, padded_tarball, rocbake, row, set_up, words
from week import nights, source, week

MEGABYTES_PER_CONNECTION = 20
EDITED = "ggml/src/ggml-cuda/rope.cu"


def fetch(url: str) -> float:
    bench.fresh("fetch")
    return rocbake(set_up("fetch", url, TESTBED / "slim.git"), "fetch")


def download() -> None:
    for name, rate, rounds, goal in [("loopback", (), 3, 0.40), ("limited", (MEGABYTES_PER_CONNECTION,), 1, 0.35)]:
        with mirror(padded_tarball().parent, *rate) as url:

            @cache
            def medians(rounds: int = rounds) -> list[float]:
                pairs = [(hand.download(bench, url + TARBALL.name), fetch(url)) for _ in range(rounds)]
                return [statistics.median(side) for side in zip(*pairs)]

            baseline = bench.figure(f"hand-{name}", lambda: medians()[0])
            row(f"download and unpack, {name}", baseline, bench.figure(name, lambda: medians()[1]), goal)
    whole = bench.figure("hand-unpacked", lambda: megabytes_in(bench.root / "hand-download/rocm"))
    lean = bench.figure("unpacked", lambda: megabytes_in(bench.root / "fetch/store/toolchains"))
    row("unpacked size of one ROCm", whole, lean, 0.35, "MB")
    bench.fresh("hand-download")


def memory() -> None:
    def peak(folder: Path) -> float:
        with mirror(folder) as url:
            fetch(url)
        return bench.peak_megabytes

    def peak_tenfold() -> float:
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run(
            [sys.executable, Path(__file__).with_name("tenfold.py"), TARBALL, bench.fresh("tenfold")], check=True
        )
        megabytes = peak(bench.root / "tenfold")
        bench.fresh("tenfold")
        return megabytes

    limit("memory while fetching", bench.figure("memory", lambda: peak(TARBALL.parent)), 150, "MB")
    limit("the same, ten times the size and the files", bench.figure("memory-tenfold", peak_tenfold), 150, "MB")


def build() -> None:
    upstream = bench.root / "upstream"
    if not upstream.exists():
        bench.time(["git", "clone", "-q", str(TESTBED / "llama.git"), str(upstream)], cwd=bench.root)
    by_hand = bench.figure("hand-first", lambda: hand.first_build(bench, TARBALL, upstream))

    with mirror(TARBALL.parent) as url:
        home = set_up("ours", url, upstream)

        def from_nothing(store: str, *stale: str) -> float:
            for folder in (store, *stale):
                shutil.rmtree(home / folder, ignore_errors=True)
            rocbake(home, "fetch", store=store)
            return rocbake(home, "build", store=store)

        def median_of(*variants: tuple[str, ...]) -> Callable[[], float]:
            return lambda: (
                1000 * statistics.median(rocbake(home, "build", "--offline", *flags) for flags in variants * 10)
            )

        row("first build", by_hand, bench.figure("first", lambda: from_nothing("store", "ccache")), 0.75)
        row("a new profile (rpc)", by_hand, bench.figure("profile", lambda: rocbake(home, "build", "-p", "rpc")), 0.10)
        row("a second store with a shared cache", by_hand, bench.figure("second", lambda: from_nothing("second")), 0.10)
        limit("a switch to a variant already built", bench.figure("switch", median_of(("-p", "rpc"), ())), 100, "ms")
        limit("nothing changed", bench.figure("nothing", median_of(())), 100, "ms")

        def release_an_edit() -> float:
            with (upstream / EDITED).open("a") as file:
                file.write("__global__ void edited_upstream(float * x) { *x += 1; }\n")
            git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
            bench.time([*git, "commit", "-qam", "Edit one file"], cwd=upstream)
            bench.time([*git, "tag", "v99.0.0"], cwd=upstream)
            return hand.rebuild(bench, upstream, "master")

        incremental = bench.figure("hand-edit", release_an_edit)
        ours = bench.figure("edit", lambda: rocbake(home, "update", "--only", "source") + rocbake(home, "build"))
        row("one .cu file changed upstream", by_hand, ours, 0.03)
        limit(f"the same, beyond make's {incremental:.1f} s", ours - incremental, 10, "s")


if "--fresh" in words:
    shutil.rmtree(bench.root, ignore_errors=True)
bench.root.mkdir(exist_ok=True)
print(f"{f'work, with {bench.jobs} jobs':44} {'by hand':>10} {'rocbake':>10}")
for part in (download, memory, build, source, week, nights):
    if part.__name__ in words or set(words) <= {"--fresh"}:
        part()
