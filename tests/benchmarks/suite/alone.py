"""Sublet's hard cases, and what it costs a host."""
import statistics
import time
from pathlib import Path

from beside_slurm import await_guests, delay_of, start_guests
from figures import Figures, Sizes, seconds_for, spread
from sandbox import cpu_seconds, memory_mb, wait_for
from systems import Sublet, stamps


def delay_by_our_clock(system: Sublet, script: Path, log: Path, *flags: str) -> float:
    """A virtual machine has a clock of its own, so this goes by when the log was written."""
    log.unlink(missing_ok=True)
    start = time.time()
    system.submit_owner(script, *flags)
    wait_for(lambda: stamps(log), "the owner's job", 600, 0.05)
    return log.stat().st_mtime - start


def login_shell(system: Sublet, sizes: Sizes) -> Figures:
    system.start()
    system.qmgr("set server login_shell = True")
    start_guests(system)
    script, log = system.job("owner")
    delays = []
    for _ in range(sizes["hard"]):
        await_guests(system)
        delays.append(delay_of(system.submit_owner, script, log))
    return spread("login", delays)


def machines(system: Sublet, sizes: Sizes) -> Figures:
    system.flags = ["--driver", "kvm", "--memory", "1gb"]
    system.start()
    start_guests(system)
    script, log = system.job("owner")
    delays, pauses = [], []
    for _ in range(sizes["hard"]):
        await_guests(system)
        start = time.time()
        delays.append(delay_by_our_clock(system, script, log))
        lines = (system.root / "cluster/hostd.log").read_text().splitlines()
        paused = next(line for line in reversed(lines) if line.endswith("is frozen"))
        whole = time.mktime(time.strptime(paused[:19], "%Y-%m-%d %H:%M:%S"))
        pauses.append(whole + float(paused[19:26]) - start)
    return spread("machine", delays) | spread("machine_paused", pauses)


def touching(system: Sublet, driver: str, megabytes: int, rounds: int) -> Figures:
    """Guests hold 85% of the host's memory, and the owner's job claims 80% and touches 70%."""
    system.flags = ["--driver", driver, "--memory", f"{megabytes}mb"]
    system.start()
    script, log = system.job("owner", first=f"bench-probe touch {megabytes * 70 // 100}")
    flags = ["-V", "-l", f"mem={megabytes * 80 // 100}mb"]
    guest, filled = system.job(
        "guest", first=f"read -r _ < <(bench-probe hold {megabytes * 85 // 100 // system.cpus})",
        then="wait $!")
    alone, delays = [], []
    for _ in range(rounds):
        alone.append(delay_by_our_clock(system, script, log, *flags))
        system.drain()
        filled.unlink(missing_ok=True)
        guests = [system.qsub(guest, "-V", "-l", f"mem={megabytes * 90 // 100 // system.cpus}mb",
                              user="guest") for _ in range(system.cpus)]
        wait_for(lambda: len(stamps(filled)) == system.cpus, "the guests to fill the memory", 600)
        delays.append(delay_by_our_clock(system, script, log, *flags))
        system.run("qdel", *guests, user="guest")
        system.drain()
    return {f"touch_{driver}_ms": 1e3 * statistics.median(delays),
            f"touch_{driver}_alone_ms": 1e3 * statistics.median(alone)}


def memory(system: Sublet, sizes: Sizes) -> Figures:
    return touching(system, "lxc", sizes["megabytes"], sizes["rounds"])


def machine_memory(system: Sublet, sizes: Sizes) -> Figures:
    return touching(system, "kvm", 1024, min(sizes["rounds"], 3))


def compute(system: Sublet, sizes: Sizes) -> Figures:
    """In turns, and the fastest of each, since noise only ever adds."""
    system.start()
    work = f"bench-probe spin {sizes['spins']}"
    result = system.work / "spun"
    script, log = system.job("spin", first=f"{work} >'{result}'")
    bare, inside = [], []
    for _ in range(3 * sizes["rounds"]):
        bare.append(float(system.run(*work.split())))
        delay_of(lambda each: system.qsub(each, "-V", user="guest"), script, log)
        inside.append(float(result.read_text()))
        system.drain()
    return {"compute_overhead_percent": 100 * (min(inside) / min(bare) - 1)}


def idle_host(system: Sublet, sizes: Sizes) -> Figures:
    system.start()
    delay_of(system.submit, *system.job("first"))
    system.drain()
    daemon = system.pid_of("hostd")
    before = cpu_seconds(daemon)
    seconds = seconds_for(lambda: time.sleep(sizes["seconds"]))
    return {"hostd_cpu_percent": 100 * (cpu_seconds(daemon) - before) / seconds,
            "hostd_mb": memory_mb(daemon)}
