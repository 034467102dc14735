"""The figures beside their targets."""
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from figures import Figures


class Row(NamedTuple):
    label: str
    figure: str
    # What it is divided by before it is judged: Slurm's, another figure of Sublet's, or nothing.
    over: str = ""
    at_least: float = -math.inf
    at_most: float = math.inf


ROWS = [
    Row("Reclaim, median, ms", "reclaim_median_ms", "slurm", at_most=1 / 40),
    Row("  over the floor", "reclaim_median_ms", "floor_median_ms", at_most=2),
    Row("Reclaim, 99th percentile, ms", "reclaim_p99_ms", "slurm", at_most=1 / 30),
    Row("  over the floor", "reclaim_p99_ms", "floor_p99_ms"),
    Row("Start on an idle node, median, ms", "idle_median_ms", "slurm", at_most=1 / 60),
    Row("Held submissions a second", "held_per_s", "slurm", at_least=3),
    Row("Trivial jobs a second", "jobs_per_s", "slurm", at_least=6),
    Row("Tasks of an array a second", "tasks_per_s", "slurm", at_least=8),
    Row("With a backlog: listing, ms", "listing_ms", "slurm", at_most=1 / 5),
    Row("  restart, ms", "restart_ms", "slurm", at_most=1 / 3),
    Row("  server's memory, MB", "server_mb", "slurm", at_most=1 / 2),
    Row("Reclaim with a login shell, median, ms", "login_median_ms"),
    Row("Reclaim with virtual machines, median, ms", "machine_median_ms"),
    Row("  until the guests' machine is paused", "machine_paused_median_ms"),
    Row("Touching 70% of the memory, containers, ms", "touch_lxc_ms", "touch_lxc_alone_ms"),
    Row("  virtual machines", "touch_kvm_ms", "touch_kvm_alone_ms"),
    Row("Computing in a container, % slower", "compute_overhead_percent", at_most=1),
    Row("An idle host daemon: MB", "hostd_mb", at_most=20),
    Row("  % of a CPU", "hostd_cpu_percent", at_most=0.1),
    Row("Simulated hosts: server's peak memory, MB", "scale_mb", at_most=3e9 / 2**20),
    Row("  % of a CPU while no job ends", "scale_rest_percent"),
    Row("  submissions a second", "scale_submissions_per_s"),
    Row("  starts a second", "scale_starts_per_s", at_least=5000),
    Row("  ends a second meanwhile", "scale_ends_per_s"),
    Row("  owner's order beside qstat -f, median, ms", "scale_order_median_ms"),
    Row("  the same, 99th percentile", "scale_order_p99_ms", at_most=10),
    Row("  listing all jobs, s", "scale_listing_s"),
    Row("  serving after a restart, s", "scale_restart_s", at_most=15),
    Row("  all hosts back, s", "scale_return_s"),
    Row("  CPU for a job, us, over a tenth of the hosts", "job_us", "few_hosts_us", at_most=1.5),
    Row("  the same, over a tenth of the jobs", "job_us", "few_jobs_us", at_most=1.5),
    Row("The web, simulated hosts: overview, median, ms", "web_overview_ms"),
    Row("  a page of hosts", "web_hosts_ms"),
    Row("  a page of jobs", "web_jobs_ms"),
    Row("  the metrics", "web_metrics_ms"),
    Row("  the slowest of all these", "web_worst_ms"),
]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ratio(value: float) -> str:
    return f"1/{1 / value:.3g}" if 0 < value < 0.7 else f"x{value:.3g}"


def cells(row: Row, ours: Figures, slurms: Figures) -> Iterator[str]:
    value = ours[row.figure]
    base = slurms.get(row.figure) if row.over == "slurm" else ours.get(row.over)
    yield from (row.label, number(value), "" if base is None else number(base))
    if row.over and base is None:
        return
    show: Callable[[float], str] = ratio if base else number
    value /= base or 1
    yield show(value) if base else ""
    for bound, word in (row.at_least, "at least"), (row.at_most, "at most"):
        if math.isfinite(bound):
            is_met = row.at_least <= value <= row.at_most
            yield f"{word} {show(bound)}: {'met' if is_met else 'MISSED'}"


def table(ours: Figures, slurms: Figures) -> str:
    rows = [["", "Sublet", "Beside", "Ratio", "Target"]]
    rows += [[*cells(row, ours, slurms), "", ""] for row in ROWS if row.figure in ours]
    return "\n".join(f"{row[0]:48}{row[1]:>8}{row[2]:>8}{row[3]:>8}  {row[4]}".rstrip()
                     for row in rows)
