"""Measures Sublet beside a tuned Slurm, each on a fresh cluster. See docs/performance.md."""
import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import alone
import beside_slurm
import report
import sandbox
import scale
from figures import Figures, Sizes
from systems import Slurm, Sublet, System

FULL = dict(reclaims=300, idle=50, held=1000, jobs=1000, backlog=10_000, rounds=5, hard=30,
            megabytes=4096, spins=400, seconds=30, hosts=50_000, queued=1_000_000)
QUICK = dict(reclaims=3, idle=2, held=20, jobs=20, backlog=50, rounds=1, hard=2,
             megabytes=256, spins=10, seconds=1, hosts=1200, queued=5000)

BOTH: dict[str, Callable[[System, Sizes], Figures]] = {
    "reclaim": beside_slurm.reclaim, "idle": beside_slurm.idle, "held": beside_slurm.held,
    "trivial": beside_slurm.trivial, "array": beside_slurm.array, "backlog": beside_slurm.backlog}
ALL: dict[str, Callable[[Sublet, Sizes], Figures]] = {
    **BOTH, "login": alone.login_shell, "machines": alone.machines, "memory": alone.memory,
    "machine-memory": alone.machine_memory, "compute": alone.compute, "hostd": alone.idle_host,
    "scale": scale.many_hosts, "scale-tenth": scale.few_hosts, "web": scale.web}
# These offer more CPUs than there are, so that only the batch system limits their rate.
WIDE = {"idle", "held", "trivial", "array", "backlog"}

Kind = TypeVar("Kind", bound=System)


def take(top: Path, kind: type[Kind], name: str, measure: Callable[[Kind, Sizes], Figures],
         sizes: Sizes) -> Figures:
    root = Path(tempfile.mkdtemp(dir=top))
    root.chmod(0o755)
    system = kind(root, 256 if name in WIDE else sandbox.CORES)
    try:
        figures = measure(system, sizes)
    except (OSError, RuntimeError, subprocess.SubprocessError) as error:
        print(f"{name} has failed with {kind.__name__}: {error}", file=sys.stderr)
        for log in root.glob("**/*.log"):
            print(f"{log.name}:", *log.read_text(errors="replace").splitlines()[-10:], sep="\n  ",
                  file=sys.stderr)
        return {"failures": 1}
    finally:
        system.stop()
        shutil.rmtree(root)
        os.sync()  # or the next measure would pay for this one's writing
    print(kind.__name__, *(f"{key}={report.number(value)}" for key, value in figures.items()),
          file=sys.stderr, flush=True)
    return figures


def parse_arguments() -> tuple[argparse.Namespace, Sizes]:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"by default all: {' '.join(ALL)}")
    parser.add_argument("--without-slurm", action="store_true")
    parser.add_argument("--quick", action="store_true", help="only to see that it works")
    parser.add_argument("--size", action="append", default=[], metavar="NAME=N",
                        help=", ".join(f"{name}={size}" for name, size in FULL.items()))
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    arguments = parser.parse_args()
    sizes = dict(QUICK if arguments.quick else FULL)
    for name, _, value in (item.partition("=") for item in arguments.size):
        if name not in sizes or not value.isdecimal() or int(value) == 0:
            parser.error(f"--size takes NAME=N, with N above 0 and one of: {' '.join(sizes)}")
        sizes[name] = int(value)
    if unknown := set(arguments.measures) - set(ALL):
        parser.error(f"there is no measure {unknown.pop()}; choose from: {' '.join(ALL)}")
    if os.geteuid() != 0:
        parser.error("it must be run as root")
    return arguments, sizes


def main() -> int:
    arguments, sizes = parse_arguments()
    sandbox.enter()
    ours: Figures = {}
    slurms: Figures = {}
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="sublet-bench-", dir="/var/tmp") as folder:
        top = Path(folder)
        sandbox.furnish(top)
        for name in arguments.measures or ALL:
            if name in BOTH and not arguments.without_slurm:
                slurms |= take(top, Slurm, name, BOTH[name], sizes)
            ours |= take(top, Sublet, name, ALL[name], sizes)
    whole = dict(cores=sandbox.CORES, sizes=sizes, sublet=ours, slurm=slurms)
    print(json.dumps(whole, indent=2) if arguments.json else report.table(ours, slurms))
    return 1 if "failures" in ours | slurms else 0


if __name__ == "__main__":
    sys.exit(main())
