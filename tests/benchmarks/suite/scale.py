"""A real server with simulated hosts, which sublet-load provides."""
import json
import signal
import statistics
import subprocess
import sys
import time
from functools import partial
from threading import Thread
from urllib.request import Request, urlopen

from figures import Figures, Sizes, seconds_for
from sandbox import ADDRESS, CROWD, CROWD_UID, USERS, cpu_seconds, memory_mb
from systems import Sublet

HOSTS_FOR_EACH_RELAY = 500
# Jobs that end in a second while the cost of one, or an owner's wait, is measured.
STEADY_RATE = 1000


class Load:
    def __init__(self, system: Sublet, hosts: int) -> None:
        self.system = system
        system.env["SUBLET_DIR"] = str(system.root / "cluster")
        system.run("sublet", "server", "init", "--name", ADDRESS, user="root")
        system.qmgr("set server query_other_jobs = True")
        system.server = system.pid_of("server")
        system.stop_server()
        relays = hosts // HOSTS_FOR_EACH_RELAY + 1
        self.generator = subprocess.Popen(
            ["sublet-load", *map(str, [hosts, relays, CROWD_UID, CROWD, USERS["owner"]])],
            env=system.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask("enrol")
        self.start_server()
        self.ask("connect")
        system.qmgr("set queue owner acl_users += owner")

    def start_server(self) -> None:
        self.system.run("sublet", "up", user="root")
        self.system.server = self.system.pid_of("server")

    def ask(self, command: str) -> Figures:
        assert self.generator.stdin and self.generator.stdout
        print(command, file=self.generator.stdin, flush=True)
        if not (line := self.generator.stdout.readline()):
            raise RuntimeError(f"sublet-load has ended at '{command}'")
        print(f"  {command}: {line}", end="", file=sys.stderr, flush=True)
        figures: Figures = json.loads(line)
        return figures

    def microseconds_for_a_job(self, seconds: int) -> float:
        """Of the server's CPUs, to end one and start another, beyond what it takes at rest."""
        self.ask(f"churn 2 {STEADY_RATE}")  # until as many start as end
        at_rest = self.share_of_a_cpu_at_rest(seconds / 2)
        before = cpu_seconds(self.system.server)
        churn = self.ask(f"churn {seconds} {STEADY_RATE}")
        used = cpu_seconds(self.system.server) - before - at_rest * churn["seconds"]
        return 2e6 * used / (churn["starts"] + churn["ends"])

    def share_of_a_cpu_at_rest(self, seconds: float) -> float:
        time.sleep(0.5)
        before = cpu_seconds(self.system.server)
        time.sleep(seconds)
        self.at_rest = (cpu_seconds(self.system.server) - before) / seconds
        return self.at_rest


def many_hosts(system: Sublet, sizes: Sizes) -> Figures:
    load = Load(system, sizes["hosts"])
    seconds, queued = max(sizes["seconds"] // 3, 1), sizes["queued"]
    load.ask(f"queue {queued // 10}")
    figures = {"few_jobs_us": load.microseconds_for_a_job(seconds)}
    figures["scale_submissions_per_s"] = load.ask(f"queue {queued}")["per_s"]
    figures["job_us"] = load.microseconds_for_a_job(seconds)
    figures["scale_rest_percent"] = 100 * load.at_rest
    figures["scale_listing_s"] = seconds_for(system.listing)

    lister = system.spawn("sh", "-c", "while qstat -f >/dev/null; do :; done")
    orders = load.ask(f"reclaim {2 * seconds} {STEADY_RATE // 10}")
    if lister.poll() is not None:
        raise RuntimeError("qstat -f has failed")
    system.end(lister)
    figures["scale_order_median_ms"] = orders["median_ms"]
    figures["scale_order_p99_ms"] = orders["p99_ms"]

    load.ask(f"queue {queued + queued // 10}")
    churn = load.ask(f"churn {seconds} 0")
    figures["scale_starts_per_s"] = churn["starts"] / churn["seconds"]
    figures["scale_ends_per_s"] = churn["ends"] / churn["seconds"]
    load.ask(f"queue {queued}")
    peak = memory_mb(system.server, "VmHWM")

    start = time.monotonic()
    system.stop_server(signal.SIGKILL)
    load.start_server()
    system.run("qstat", "-Q")
    figures["scale_restart_s"] = time.monotonic() - start
    load.ask("connect")
    figures["scale_return_s"] = time.monotonic() - start
    return figures | {"scale_mb": max(peak, memory_mb(system.server, "VmHWM"))}


def few_hosts(system: Sublet, sizes: Sizes) -> Figures:
    load = Load(system, sizes["hosts"] // 10)
    load.ask(f"queue {sizes['queued']}")
    return {"few_hosts_us": load.microseconds_for_a_job(max(sizes["seconds"] // 3, 1))}


def web(system: Sublet, sizes: Sizes) -> Figures:
    """What the page and Prometheus ask for, while jobs come and go."""
    load = Load(system, sizes["hosts"] * 3 // 10)
    load.ask(f"queue {sizes['queued'] // 10}")
    system.run("sublet", "up", "--web", user="root")
    headers = {"Authorization": f"Bearer {system.run('sublet', 'token', user='root').strip()}"}

    def fetch(path: str) -> None:
        with urlopen(Request(f"http://127.0.0.1:15580/{path}", headers=headers)) as answer:
            answer.read()

    paths = dict(overview="api/v1/overview", hosts="api/v1/hosts", jobs="api/v1/jobs",
                 metrics="metrics")
    times: dict[str, list[float]] = {name: [] for name in paths}
    churn = Thread(target=load.ask, args=[f"churn {sizes['seconds']} {STEADY_RATE // 10}"])
    churn.start()
    while churn.is_alive():
        for name, path in paths.items():
            times[name].append(1000 * seconds_for(partial(fetch, path)))
        time.sleep(0.25)
    figures = {f"web_{name}_ms": statistics.median(each) for name, each in times.items()}
    return figures | {"web_worst_ms": max(max(each) for each in times.values())}
