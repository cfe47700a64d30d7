"""Following the store that `nights` has built, beside the hand recipe: from nothing, and a night with the same ROCm."""

import json
import subprocess
from pathlib import Path

from nights import ONE_FILE, nights
from setting import bench, environment, mirror, padded_tarball, rocbake, rocbake_binary, row
from week import nightly_home, release


def follow() -> None:
    if not (bench.root / "figures/nothing.json").exists():
        nights()
    folder = bench.fresh("published")
    publisher = bench.root / "nights"
    follower = bench.fresh("follower")

    def publish() -> dict[str, str]:
        command = [rocbake_binary, "publish", "--json", "-q", str(folder), "bench"]
        return json.loads(subprocess.check_output(command, env=environment(publisher)))

    def on_the_follower(*words: str) -> float:
        return bench.time([rocbake_binary, *words], cwd=follower, env=environment(follower))

    def next_night(repo: Path) -> None:
        release(repo, len(list((repo / ".git/refs/tags").iterdir())) + 10, ONE_FILE)
        with mirror(bench.root / "nights-mirror") as rocm:
            rocbake(nightly_home("nights", rocm, repo), "nightly", "--no-model", "--rocm-every", "7")

    first = publish()
    with mirror(folder) as url:
        seconds = on_the_follower("follow", url, "--key", first["key"])
        seconds += on_the_follower("run", "llama-cli", "--list-devices")
        next_night(bench.root / "nights-source")
        second = publish()
        on_the_follower("upgrade", "--no-model")

    parts = [bench.root / f"figures/night-hand-{part}.json" for part in ("download", "build")]
    by_hand = sum(json.loads(part.read_text()) for part in parts)
    tarball = padded_tarball().stat().st_size / 1e6
    row("follow: from nothing to a build that runs", by_hand, seconds, 0.05)
    row("follow: its download", tarball, int(first["added"]) / 1e6, 0.3, "MB")
    row("follow: a night with the same ROCm", tarball, int(second["added"]) / 1e6, 0.03, "MB")
