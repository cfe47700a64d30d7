"""From an empty home to a server that answers, with a model whose download takes as long as the build."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from serving import Home, empty_home
from setting import TESTBED, bench, rocbake_binary, row

HUB = Path(__file__).resolve().parent.parent / "server/hub.py"
MODEL = TESTBED / "trained.gguf"
CONNECTIONS = 6


def seconds(home: Home, line: str) -> float:
    start = time.monotonic()
    home.run(line)
    return time.monotonic() - start


def first_day() -> None:
    folder = bench.fresh("hub")
    (folder / "me/Smol-GGUF").mkdir(parents=True)
    shutil.copy(MODEL, folder / "me/Smol-GGUF/Smol-Q4_K_M.gguf")
    with subprocess.Popen([sys.executable, HUB, folder], stdout=subprocess.PIPE, text=True) as hub:
        assert hub.stdout
        endpoint = hub.stdout.readline().strip()

        def install(home: Home) -> float:
            home.env["HF_ENDPOINT"] = endpoint
            return seconds(home, f"service install --model me/Smol-GGUF -- --port {home.port} -c 1024")

        try:
            with empty_home(rocbake_binary, 0) as home:
                home.run("fetch")
                build = seconds(home, "build")
                (folder / "rate").write_text(str(MODEL.stat().st_size / build / CONNECTIONS))
                download = install(home)
            with empty_home(rocbake_binary, 0) as home:
                home.run("fetch")
                together = install(home)
        finally:
            hub.terminate()
    print(f"The build took {build:.1f} s, and the download with the start {download:.1f} s.", flush=True)
    row("the first day, beside two commands in turn", build + download, together, 0.65)
