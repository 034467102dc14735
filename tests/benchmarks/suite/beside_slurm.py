"""The measures that both systems are put through."""
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from figures import Figures, Sizes, seconds_for, spread
from sandbox import memory_mb, wait_for
from systems import Slurm, Sublet, System, stamps


def pause(system: System) -> None:
    """So that the machine is at rest, and we do not lock on to the second that Slurm ticks by."""
    time.sleep(0.1 + random.random() * (1 if isinstance(system, Slurm) else 0.1))


def delay_of(submit: Callable[[Path], object], script: Path, log: Path) -> float:
    """From just before the command is started until the script's first instruction."""
    log.unlink(missing_ok=True)
    start = time.time()
    submit(script)
    time.sleep(0.05)  # or our own looking would take a CPU at the worst moment
    return wait_for(lambda: stamps(log), "the job to start")[0] - start


def start_guests(system: System, first: str = "") -> None:
    script, log = system.job("guest", first, then="while :; do :; done")
    for _ in range(system.cpus):
        system.submit_guest(script)
    wait_for(lambda: len(stamps(log)) == system.cpus, "the guests to start")


def await_guests(system: System) -> None:
    wait_for(lambda: system.states() == ["R"] * system.cpus, "the guests to run alone", step=0.05)
    pause(system)


def reclaim(system: System, sizes: Sizes) -> Figures:
    """The floor is taken in turns with Sublet's reclaims, beside the same busy guests."""
    system.start(preempts=True)
    start_guests(system)
    script, log = system.job("owner")
    socket = system.work / "floor"
    if isinstance(system, Sublet):
        system.spawn("bench-probe", "serve", socket, system.root / "floor.log")
        wait_for(socket.exists, "the floor's server")
    delays, floors = [], []
    for _ in range(sizes["reclaims"]):
        await_guests(system)
        delays.append(delay_of(system.submit_owner, script, log))
        if isinstance(system, Sublet):
            await_guests(system)
            floors.append(
                delay_of(lambda each: system.run("bench-probe", "ask", socket, each), script, log))
    return spread("reclaim", delays) | (spread("floor", floors) if floors else {})


def idle(system: System, sizes: Sizes) -> Figures:
    system.start()
    script, log = system.job("first")
    delays = []
    for _ in range(sizes["idle"] + 1):
        pause(system)
        delays.append(delay_of(system.submit, script, log))
        system.drain()
    return spread("idle", delays[1:])  # a new cluster's first job may be slow


def held(system: System, sizes: Sizes) -> Figures:
    system.start()
    script, _ = system.job("held")
    count = sizes["held"]
    return {"held_per_s": count / seconds_for(lambda: system.submit(script, hold=True), count)}


def rate_of(system: System, count: int, submit_all: Callable[[Path], object]) -> float:
    """From the first submission until every job has run and left the queue."""
    system.start()
    delay_of(system.submit, *system.job("first"))
    script, log = system.job("trivial")

    def run_all() -> None:
        submit_all(script)
        wait_for(lambda: log.exists() and log.read_bytes().count(b"\n") == count, "all jobs", 900)
        system.drain(0.01)
    return count / seconds_for(run_all)


def trivial(system: System, sizes: Sizes) -> Figures:
    count = sizes["jobs"]
    return {"jobs_per_s":
            rate_of(system, count, lambda script: [system.submit(script) for _ in range(count)])}


def array(system: System, sizes: Sizes) -> Figures:
    count = sizes["jobs"]
    return {"tasks_per_s": rate_of(system, count, lambda each: system.submit(each, array=count))}


def backlog(system: System, sizes: Sizes) -> Figures:
    """Separate jobs wait behind a full node. A restart lasts until all have been listed again."""
    system.start()
    delay_of(system.submit_owner, *system.job("blocker", then="exec sleep 86400"))
    script, _ = system.job("queued")
    for _ in range(sizes["backlog"]):
        system.submit(script)
    memory = memory_mb(system.server)

    def restart() -> None:
        system.restart_server()
        wait_for(lambda: system.listing().count("\n") > sizes["backlog"], "every job to be listed")

    def median_ms(action: Callable[[], object]) -> float:
        return 1e3 * statistics.median(seconds_for(action) for _ in range(sizes["rounds"]))
    return {"server_mb": memory, "listing_ms": median_ms(system.listing),
            "restart_ms": median_ms(restart)}
