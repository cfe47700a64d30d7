"""A build for Vulkan alone, beside upstream's own recipe: the first one, and a night that changes one C++ file."""

import history
from setting import TESTBED, bench, rocbake, row, set_up
from week import release

ONE_FILE = "ggml/src/ggml-backend.cpp"


def vulkan() -> None:
    repo = bench.root / "vulkan-source"
    if not repo.exists():
        history.git(bench.fresh(repo.name), "clone", "-q", str(TESTBED / "llama.git"), ".")
        release(repo, 1, ONE_FILE)
    home = set_up("vulkan", str(TESTBED / "no-rocm-here"), repo)
    (home / "bench.toml").write_text('backends = ["vulkan"]\nsource.ref = "nightly"\n')

    def by_hand() -> float:
        folder = bench.fresh("hand-vulkan")
        bench.time(["git", "clone", "-q", str(repo), "."], cwd=folder)
        configure = ["cmake", "-B", "build", "-DGGML_VULKAN=1", "-DCMAKE_BUILD_TYPE=Release", "-DGGML_CCACHE=OFF"]
        make = ["cmake", "--build", "build", "-j", str(bench.jobs)]
        return bench.time(configure, cwd=folder) + bench.time(make, cwd=folder)

    def night_after_an_edit() -> float:
        release(repo, 2, ONE_FILE)
        return rocbake(home, "nightly", "--no-model")

    hand_build = bench.figure("vulkan-hand", by_hand)
    row("Vulkan: first build", hand_build, bench.figure("vulkan-first", lambda: rocbake(home, "build")), 1)
    row("Vulkan: a night that changes one file", hand_build, bench.figure("vulkan-night", night_after_an_edit), 0.1)
