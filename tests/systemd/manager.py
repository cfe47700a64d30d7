#!/usr/bin/python3 -S
"""Carries out the stand-in `systemctl`'s orders, and really runs a service as its unit says.

As systemd does, it stops with SIGTERM, starts a failed service again, and sees a changed unit only after a reload.
A service's output goes to ~/systemd/UNIT.log.
The verbs `power-cut` and `boot` are the tests' own.
"""

import fcntl
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable

HOME = os.environ["HOME"]
STATE = f"{HOME}/systemd"
UNITS = f"{HOME}/.config/systemd/user"
WANTS = f"{UNITS}/default.target.wants"
# A unit gets these from the manager, and nothing else of the caller's.
MANAGERS_VARIABLES = ["HOME", "PATH", "USER", "ROCBAKE_SYSROOT"]

Settings = dict[str, list[str]]


def read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def write(path: str, text: str) -> None:
    with open(f"{path}.{os.getpid()}", "w") as file:
        file.write(text)
    os.rename(f"{path}.{os.getpid()}", path)


def remove(path: str) -> None:
    if os.path.lexists(path):
        os.remove(path)


def names_in(folder: str, suffix: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [name.removesuffix(suffix) for name in names if name.endswith(suffix)]


def send(group: int, number: int) -> None:
    try:
        os.killpg(group, number)
    except ProcessLookupError:
        return


def wait_until(condition: Callable[[], bool], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.025)


def is_alive(pid: int) -> bool:
    stat = read(f"/proc/{pid}/stat")
    return bool(stat) and ") Z" not in stat


def state_of(unit: str) -> tuple[str, int, int]:
    """Gives the unit's ActiveState, its supervisor's process and its own."""
    state, supervisor, pid, *_ = (read(f"{STATE}/{unit}.state") or "inactive 0 0").split()
    if state != "failed" and not is_alive(int(supervisor)):
        return "inactive", 0, 0
    if os.path.exists(f"{STATE}/{unit}.stopping"):
        state = "deactivating"
    return state, int(supervisor), int(pid)


def load(unit: str) -> Settings:
    if not os.path.exists(f"{STATE}/{unit}.loaded"):
        write(f"{STATE}/{unit}.loaded", read(f"{UNITS}/{unit}"))
    settings: Settings = {}
    for line in read(f"{STATE}/{unit}.loaded").replace("%%", "%").replace("\\\n", " ").splitlines():
        key, _, value = line.partition("=")
        settings.setdefault(key, []).append(value)
    return settings


class Supervisor:
    """The process that runs one unit."""

    def __init__(self, unit: str, settings: Settings) -> None:
        self.restarts = 0
        # These are ExecMainPID, ExecMainCode and ExecMainStatus.
        self.ending = "0 0 0"
        self.unit = unit
        self.settings = settings

    def setting(self, key: str, default: str = "") -> str:
        return self.settings.get(key, [default])[-1]

    def note(self, state: str, pid: int = 0, sub_state: str = "-") -> None:
        write(f"{STATE}/{self.unit}.state", f"{state} {os.getpid()} {pid} {self.restarts} {sub_state} {self.ending}\n")

    def is_stopping(self) -> bool:
        return os.path.exists(f"{STATE}/{self.unit}.stopping")

    def variables(self) -> dict[str, str]:
        assignments = shlex.split(" ".join(self.settings.get("Environment", [])))
        for path in self.settings.get("EnvironmentFile", []):
            with open(path) as file:
                assignments += shlex.split(file.read())
        own = {name: os.environ[name] for name in MANAGERS_VARIABLES if name in os.environ}
        variables = own | dict(assignment.split("=", 1) for assignment in assignments)
        return {
            name: value for name, value in variables.items() if name not in self.settings.get("UnsetEnvironment", [])
        }

    def spawn(self, key: str) -> int:
        if pid := os.fork():
            return pid
        try:
            os.setsid()
            folder = self.setting("WorkingDirectory").removeprefix("-")
            os.chdir(folder if os.path.isdir(folder) else HOME)
            words = shlex.split(self.setting(key).replace("$$", "$"))
            os.execvpe(words[0], words, self.variables())
        except OSError as error:
            print(error, flush=True)
        os._exit(203)

    def run(self, key: str, state: str) -> int:
        """Runs one of the unit's commands until it ends or is stopped, and gives its exit code."""
        pid = self.spawn(key)
        self.note(state, pid)
        wait_until(lambda: not is_alive(pid) or self.is_stopping(), float("inf"))
        if is_alive(pid):
            if self.setting("ExecStop"):
                os.waitpid(self.spawn("ExecStop"), 0)
            os.kill(pid, signal.SIGTERM)
            wait_until(lambda: not is_alive(pid), float(self.setting("TimeoutStopSec", "90")))
        send(pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if key == "ExecStart":
            self.ending = f"{pid} {2 if code < 0 else 1} {abs(code)}"
        return code

    def supervise(self, started: int) -> None:
        """Tells through the pipe `started` whether the first start got as far as the main program."""
        while not self.is_stopping():
            code = self.run("ExecStartPre", "activating") if self.setting("ExecStartPre") else 0
            if code == 0 and not self.is_stopping():
                self.note("active")
                os.write(started, b"y")
                code = self.run("ExecStart", "active")
            if (code == 0 and self.setting("Restart") != "always") or self.is_stopping():
                return
            is_final = str(code) in self.setting("RestartPreventExitStatus").split()
            if not self.setting("Restart") or is_final:
                self.note("failed")
                return
            self.note("activating", 0, "auto-restart")
            os.write(started, b"n")
            wait_until(self.is_stopping, float(self.setting("RestartSec")))
            self.restarts += 1


def start(unit: str) -> None:
    wait_until(lambda: state_of(unit)[0] != "deactivating")
    if state_of(unit)[0] in ("active", "activating"):
        return
    settings = load(unit)
    if "ExecStart" not in settings:
        remove(f"{STATE}/{unit}.loaded")
        sys.exit(f"Unit {unit} not found.")
    remove(f"{STATE}/{unit}.stopping")
    write(f"{STATE}/{unit}.since", str(len(read(f"{STATE}/{unit}.log").encode())))
    answer, started = os.pipe()
    if os.fork() == 0:
        log = os.open(f"{STATE}/{unit}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        for source, target in [(os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)]:
            os.dup2(source, target)
        os.close(JOBS)
        Supervisor(unit, settings).supervise(started)
        os._exit(0)
    os.close(started)
    if os.read(answer, 1) != b"y":
        sys.exit(f"Job for {unit} failed because the control process exited with error code.")


def stop(unit: str) -> None:
    if state_of(unit)[0] in ("active", "activating"):
        write(f"{STATE}/{unit}.stopping", "")
    if "--no-block" not in sys.argv:
        wait_until(lambda: state_of(unit)[0] != "deactivating")


def cut_the_power() -> None:
    for unit in names_in(STATE, ".state"):
        _, supervisor, pid = state_of(unit)
        for process in (supervisor, pid):
            if is_alive(process):
                os.kill(process, signal.SIGKILL)
                wait_until(lambda process=process: not is_alive(process))
        remove(f"{STATE}/{unit}.state")
    reload()


def reload() -> None:
    for unit in names_in(STATE, ".loaded"):
        remove(f"{STATE}/{unit}.loaded")


def carry_out(verb: str, unit: str) -> None:
    if verb == "enable":
        os.makedirs(WANTS, exist_ok=True)
        remove(f"{WANTS}/{unit}")
        os.symlink(f"{UNITS}/{unit}", f"{WANTS}/{unit}")
    if verb == "disable":
        remove(f"{WANTS}/{unit}")
    if verb in ("stop", "restart") or (verb == "disable" and "--now" in sys.argv):
        stop(unit)
    if verb in ("start", "restart"):
        start(unit)
    if verb == "kill" and (pid := state_of(unit)[2]):
        send(pid, signal.SIGKILL)
    if verb == "reset-failed" and state_of(unit)[0] == "failed":
        remove(f"{STATE}/{unit}.state")


VERB = sys.argv[2]
SERVICES = [word for word in sys.argv[3:] if word.endswith(".service")]

# A job is systemd's, and goes on if the caller is killed.
if job := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]))
os.setsid()
JOBS = os.open(f"{STATE}/jobs", os.O_CREAT | os.O_RDWR)
fcntl.flock(JOBS, fcntl.LOCK_EX)
if VERB == "daemon-reload":
    reload()
if VERB == "power-cut":
    cut_the_power()
if VERB == "boot":
    VERB = "start"
    SERVICES = sorted(names_in(WANTS, ""))
for service in SERVICES:
    carry_out(VERB, service)
