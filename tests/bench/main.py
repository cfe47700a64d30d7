"""The benchmark's rows. `run` starts this inside the testbed."""

import shutil
import statistics
import subprocess
import sys
from functools import cache
from pathlib import Path

import hand
from downtime import downtime
from first_day import first_day
from follow import follow
from nights import nights
from setting import TARBALL, TESTBED, bench, limit, megabytes_in, mirror, padded_tarball, rocbake, row, set_up, words
from vulkan import vulkan
from watch import watch
from week import source, week

MEGABYTES_PER_CONNECTION = 20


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


if "--fresh" in words:
    shutil.rmtree(bench.root, ignore_errors=True)
bench.root.mkdir(exist_ok=True)
print(f"{f'work, with {bench.jobs} jobs':44} {'by hand':>10} {'rocbake':>10}")
for part in (download, memory, source, week, nights, follow, vulkan, downtime, watch, first_day):
    if part.__name__ in words or set(words) <= {"--fresh"}:
        part()
