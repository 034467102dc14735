"""The namespaces that every measure runs in: no route out, and users and processes of their own."""
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

HOST = "benchnode"
ADDRESS = "192.0.2.1"  # on our own loopback, since Slurm's resolver passes over 127.0.0.1
CORES = len(os.sched_getaffinity(0))
# The first of the users that the load generator submits as.
CROWD_UID, CROWD = 62000, 500
USERS = {"root": 0, "owner": 61001, "guest": 61002,
         **{f"user{each}": CROWD_UID + each for each in range(CROWD)}}

Value = TypeVar("Value")


def enter() -> None:
    """Runs the program again in new namespaces, and returns in a child of their first process."""
    network = os.readlink("/proc/self/ns/net")
    if os.getpid() != 1 or os.environ.get("SUBLET_BENCH_OUTSIDE", network) == network:
        os.execvpe("unshare", ["unshare", "--net", "--uts", "--ipc", "--pid", "--mount-proc",
                               "--kill-child", sys.executable, "-B", *sys.argv],
                   dict(os.environ, SUBLET_BENCH_OUTSIDE=network))
    if child := os.fork():
        while (ended := os.wait())[0] != child:
            pass
        os._exit(1 if ended[1] else 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the clean-up runs


def furnish(top: Path) -> None:
    os.umask(0o022)
    os.setgroups([])
    top.chmod(0o755)
    socket.sethostname(HOST)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{ADDRESS}/32", "dev", "lo"], check=True)
    files = {"hosts": [f"{ADDRESS} {HOST}", "127.0.0.1 localhost"],
             "nsswitch.conf": [f"{table}: files" for table in ("hosts", "passwd", "group")],
             "passwd": [f"{user}:x:{uid}:{uid}::{top}:/bin/bash" for user, uid in USERS.items()],
             "group": [f"{user}:x:{uid}:" for user, uid in USERS.items()]}
    for name, lines in files.items():
        (top / name).write_text("\n".join(lines) + "\n")
        subprocess.run(["mount", "--bind", top / name, f"/etc/{name}"], check=True)


@contextlib.contextmanager
def as_user(user: str) -> Iterator[None]:
    """Changing our own ids for a moment is much faster than a fork that changes the child's."""
    os.setresgid(USERS[user], USERS[user], 0)
    os.setresuid(USERS[user], USERS[user], 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)


def wait_for(condition: Callable[[], Value], what: str, timeout: float = 180,
             step: float = 0.02) -> Value:
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(step)
    return value


def end_all_processes() -> None:
    """Those of our PID namespace, all of which we have started."""
    def are_gone() -> bool:
        rest = {int(name) for name in os.listdir("/proc") if name.isdigit()} - {1, os.getpid()}
        for pid in rest:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, os.WNOHANG)
        return not rest
    wait_for(are_gone, "our processes to end")


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. The kernel numbers a process's clock like this."""
    return time.clock_gettime((~pid << 3) | 2)
