"""How long the service is away during one good upgrade, with a model that takes 20 s to load."""

import threading
import time
import urllib.request

from serving import serving
from setting import bench, released_binary, rocbake_binary, row

SECONDS_TO_LOAD = 20


def is_healthy(port: int) -> bool:
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
    except OSError:
        return False


def seconds_away(binary: str) -> float:
    with serving(binary, SECONDS_TO_LOAD) as home:
        # After this, the figures of the last good build are known, as they are after any night.
        home.run("check --gate perplexity")
        home.release("v1.1.0")
        loads = home.path / "loads"
        loads.write_text("")
        upgrade = threading.Thread(target=home.run, args=["upgrade"])
        upgrade.start()
        away = 0.0
        while upgrade.is_alive():
            start = time.monotonic()
            was_healthy = is_healthy(home.port)
            time.sleep(0.2)
            away += 0 if was_healthy else time.monotonic() - start
        if '"promoted"' not in (home.path / ".local/share/rocbake/nightly.jsonl").read_text():
            raise SystemExit(f"the upgrade was not promoted: see {bench.root}/bench.log")
        print(f"{binary} loaded the model {len(loads.read_text())} times", flush=True)
        return away


def downtime() -> None:
    released = bench.figure("downtime-released", lambda: seconds_away(released_binary))
    ours = bench.figure("downtime", lambda: seconds_away(rocbake_binary))
    row("downtime of an upgrade, beside 0.1.0's", released, ours, 0.30)
