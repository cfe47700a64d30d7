"""The baseline: the forum guide's manual steps, with nothing added but a job count."""

from pathlib import Path

from timing import SYSTEM, Bench


def download(bench: Bench, url: str) -> float:
    folder = bench.fresh("hand-download")
    seconds = bench.time(["curl", "-sSfO", url], cwd=folder)
    (folder / "rocm").mkdir()
    return seconds + bench.time(["tar", "-C", "rocm", "-xzf", url.rsplit("/", 1)[1]], cwd=folder)


def environment(folder: Path) -> dict[str, str]:
    rocm = folder / "rocm"
    return {
        "HOME": str(folder),
        "PATH": f"{rocm}/bin:{rocm}/llvm/bin:{SYSTEM['PATH']}",
        "LD_LIBRARY_PATH": f"{rocm}/lib:{rocm}/llvm/lib",
        "ROCM_PATH": str(rocm),
        "HIP_PATH": str(rocm),
        "HIP_PLATFORM": "amd",
        "HIP_DEVICE_LIB_PATH": f"{rocm}/lib/llvm/amdgcn/bitcode",
        "HIPCXX": f"{rocm}/llvm/bin/clang",
    }


def make(bench: Bench, folder: Path) -> float:
    command = ["cmake", "--build", "build", "-j", str(bench.jobs)]
    return bench.time(command, cwd=folder / "src", env=environment(folder))


def first_build(bench: Bench, tarball: Path, repo: Path) -> float:
    """Times cmake and make. Unpacking and cloning are not counted."""
    folder = bench.fresh("hand")
    (folder / "rocm").mkdir()
    bench.time(["tar", "-C", "rocm", "-xzf", str(tarball)], cwd=folder)
    bench.time(["git", "clone", "-q", str(repo), "src"], cwd=folder)
    options = ["-DGGML_HIP=ON", "-DAMDGPU_TARGETS=gfx1151", "-DCMAKE_BUILD_TYPE=Release"]
    configure = ["cmake", "-S", ".", "-B", "build", *options]
    return bench.time(configure, cwd=folder / "src", env=environment(folder)) + make(bench, folder)


def rebuild(bench: Bench, repo: Path, branch: str) -> float:
    folder = bench.root / "hand"
    return bench.time(["git", "pull", "-q", str(repo), branch], cwd=folder / "src") + make(bench, folder)
