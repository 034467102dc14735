"""The batch systems, driven through their ordinary commands."""
import abc
import contextlib
import fcntl
import functools
import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sandbox import ADDRESS, HOST, as_user, end_all_processes, wait_for


@functools.cache
def program(name: str) -> str:
    return shutil.which(name) or name


def stamps(log: Path) -> list[float]:
    """The whole lines that jobs have added to the log."""
    return [float(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


class System(abc.ABC):
    """A cluster of one node in a folder of its own. Submissions return the job's id."""

    def __init__(self, root: Path, cpus: int) -> None:
        self.root, self.cpus = root, cpus
        self.work = root / "work"
        self.work.mkdir()
        self.work.chmod(0o777)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.work), "LC_ALL": "C"}
        os.chdir(self.work)
        self.output = os.memfd_create("output")
        fcntl.fcntl(self.output, fcntl.F_SETFL, os.O_APPEND)
        self.server = 0  # the process that holds the queue

    @abc.abstractmethod
    def start(self, preempts: bool = False) -> None:
        """Returns once the node takes jobs."""

    @abc.abstractmethod
    def restart_server(self) -> None: ...

    @abc.abstractmethod
    def submit(self, script: Path, hold: bool = False, array: int = 0) -> str: ...

    @abc.abstractmethod
    def submit_guest(self, script: Path) -> str:
        """For one CPU."""

    @abc.abstractmethod
    def submit_owner(self, script: Path) -> str:
        """For the whole node."""

    @abc.abstractmethod
    def listing(self) -> str: ...

    @abc.abstractmethod
    def states(self) -> list[str]:
        """Of the jobs that have not ended. Both systems write R for running, and S for stopped."""

    def stop(self) -> None:
        os.chdir("/")
        os.close(self.output)
        end_all_processes()

    def spawn(self, *arguments: str | Path) -> "subprocess.Popen[bytes]":
        with open(self.root / "daemons.log", "a") as log:
            return subprocess.Popen(arguments, env=self.env, cwd=self.root, stdout=log, stderr=log,
                                    stdin=subprocess.DEVNULL, start_new_session=True)

    def end(self, spawned: "subprocess.Popen[bytes]") -> None:
        os.killpg(spawned.pid, signal.SIGKILL)
        spawned.wait()

    def run(self, *arguments: str | Path, user: str = "owner") -> str:
        """Without subprocess, which would take longer than some of the commands."""
        os.ftruncate(self.output, 0)
        with as_user(user):
            child = os.posix_spawn(program(arguments[0]), arguments, self.env, file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_DUP2, self.output, 1), (os.POSIX_SPAWN_DUP2, self.output, 2)])
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        text = os.pread(self.output, os.fstat(self.output).st_size, 0).decode()
        if status != 0:
            raise RuntimeError(f"{arguments[0]} exited {status}: {text.strip()}")
        return text

    def job(self, name: str, first: str = "", then: str = "") -> tuple[Path, Path]:
        """A script that logs the time between these two commands, and its log."""
        script, log = self.work / f"{name}.sh", self.work / f"{name}.stamps"
        script.write_text(f"#!/bin/bash\n{first}\necho $EPOCHREALTIME >>'{log}'\n{then}\n")
        script.chmod(0o755)
        return script, log

    def drain(self, step: float = 0.05) -> None:
        wait_for(lambda: not self.states(), "an empty queue", 900, step)


class Slurm(System):
    """Tuned for latency and throughput, and so without accounting, cgroups or backfilling."""

    PORT = 6817

    def settings(self, preempts: bool) -> list[str]:
        share = "FORCE:1" if preempts else "NO"
        paths = dict(StateSaveLocation="state", SlurmdSpoolDir="spool",
                     SlurmctldPidFile="slurmctld.pid", SlurmdPidFile="slurmd.pid")
        return [f"{key}={self.root / name}" for key, name in paths.items()] + [
            "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,default_queue_depth=1000",
            "SchedulerType=sched/builtin", "MinJobAge=2", "MessageTimeout=60",
            "SlurmctldDebug=error", "SlurmdDebug=error", f"AuthInfo=socket={self.root}/munge",
            "ClusterName=bench", f"SlurmctldHost={HOST}", f"SlurmctldPort={self.PORT}",
            "SlurmUser=root", "AuthType=auth/munge", "MpiDefault=none", "MailProg=/bin/true",
            "ProctrackType=proctrack/pgid", "TaskPlugin=task/none", "JobCompType=jobcomp/none",
            "AccountingStorageType=accounting_storage/none", "PriorityType=priority/basic",
            "JobAcctGatherType=jobacct_gather/none", "SelectType=select/cons_tres",
            "SelectTypeParameters=CR_Core", "SlurmdParameters=config_overrides",
            "MaxJobCount=200000", "MaxArraySize=100001", "ReturnToService=2",
            f"PreemptType=preempt/{'partition_prio' if preempts else 'none'}",
            f"PreemptMode={'SUSPEND,GANG' if preempts else 'OFF'}",
            f"NodeName={HOST} Sockets=1 CoresPerSocket={self.cpus} ThreadsPerCore=1",
            "PartitionName=owner Nodes=ALL Default=YES PriorityTier=10 PreemptMode=OFF "
            f"OverSubscribe={share}",
            f"PartitionName=guest Nodes=ALL PriorityTier=1 GraceTime=0 OverSubscribe={share}"]

    def start(self, preempts: bool = False) -> None:
        root = self.root
        (root / "slurm.conf").write_text("\n".join(self.settings(preempts)) + "\n")
        (root / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # loaded, and never used
        self.env["SLURM_CONF"] = str(root / "slurm.conf")
        subprocess.run(["mount", "-t", "tmpfs", "none", "/sys/fs/cgroup"], check=True)
        (root / "key").touch(0o600)
        (root / "key").write_bytes(os.urandom(128))
        self.spawn("munged", "--foreground", "--force", "--num-threads=10",
                   f"--socket={root}/munge",
                   *(f"--{name}-file={root}/{name}" for name in ("key", "pid", "seed")))
        wait_for((root / "munge").exists, "munged", 20)
        self.start_server()
        self.spawn("prlimit", "--nofile=4096", "slurmd", "-D")  # it closes all up to the limit
        wait_for(lambda: self.run("sinfo", "-ho%t").strip() == "idle", "an idle node", 20, 0.05)

    def start_server(self) -> None:
        def is_listening() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex((ADDRESS, self.PORT)) == 0
        self.controller = self.spawn("slurmctld", "-D")
        self.server = self.controller.pid
        wait_for(is_listening, "slurmctld", 60, 0.002)  # its clients try again only slowly

    def restart_server(self) -> None:
        self.controller.terminate()
        self.controller.wait()
        self.start_server()

    def stop(self) -> None:
        super().stop()
        subprocess.run(["umount", "/sys/fs/cgroup"], check=True)  # the tmpfs of start()

    def sbatch(self, script: Path, *flags: str, user: str = "owner") -> str:
        return self.run("sbatch", "--parsable", "-o/dev/null", *flags, script, user=user).strip()

    def submit(self, script: Path, hold: bool = False, array: int = 0) -> str:
        return self.sbatch(script, *["--hold"] * hold, *[f"--array=1-{array}"] * bool(array))

    def submit_guest(self, script: Path) -> str:
        return self.sbatch(script, "-pguest", "--requeue", user="guest")

    def submit_owner(self, script: Path) -> str:
        return self.sbatch(script, f"-n{self.cpus}")

    def listing(self) -> str:
        return self.run("squeue", "--noheader")

    def states(self) -> list[str]:
        return [line.split()[4] for line in self.listing().splitlines()]


class Sublet(System):
    """As `sublet up` starts it: with containers, cgroups, accounting and a synced store."""

    flags: Sequence[str] = ()

    def start(self, preempts: bool = False) -> None:
        self.env["SUBLET_DIR"] = str(self.root / "cluster")
        self.up()
        self.qmgr("set server keep_completed = 2", "set server query_other_jobs = True",
                  "set server login_shell = False",  # Slurm starts none either
                  "set queue owner acl_users += owner")

    def qmgr(self, *commands: str) -> None:
        for command in commands:
            self.run("qmgr", "-c", command, user="root")

    def pid_of(self, daemon: str) -> int:
        return int((self.root / f"cluster/{daemon}.pid").read_text())

    def up(self) -> None:
        self.run("sublet", "up", "--cpus", str(self.cpus), *self.flags, user="root")
        self.server = self.pid_of("server")

    def stop_server(self, how: signal.Signals = signal.SIGTERM) -> None:
        os.kill(self.server, how)
        wait_for(lambda: not os.path.exists(f"/proc/{self.server}"), "the server's end", step=0.002)

    def restart_server(self) -> None:
        """The daemon alone, like Slurm's: `sublet up` would wait for the host too."""
        self.stop_server()
        ready, theirs = os.pipe()
        with open(self.root / "cluster/server.log", "a") as log, open(ready) as news:
            subprocess.run(["setsid", "--fork", "sublet-server", "--ready-fd", str(theirs)],
                           env=self.env, stdout=log, stderr=log, pass_fds=[theirs], check=True)
            os.close(theirs)
            if (trouble := news.read()) != "\n":
                raise RuntimeError(f"the server did not start: {trouble}")
        self.server = self.pid_of("server")

    def stop(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            self.run("sublet", "down", user="root")
        super().stop()

    def qsub(self, script: Path, *flags: str, user: str = "owner") -> str:
        return self.run("qsub", "-j", "oe", "-o", "/dev/null", *flags, script, user=user).strip()

    def submit(self, script: Path, hold: bool = False, array: int = 0) -> str:
        return self.qsub(script, *["-h"] * hold, *["-t", f"1-{array}"] * bool(array))

    def submit_guest(self, script: Path) -> str:
        return self.qsub(script, user="guest")

    def submit_owner(self, script: Path, *flags: str) -> str:
        return self.qsub(script, "-q", "owner", "-l", f"nodes=1:ppn={self.cpus}", *flags)

    def listing(self) -> str:
        return self.run("qstat")

    def states(self) -> list[str]:
        states = [line.split()[4] for line in self.listing().splitlines()[2:]]
        return [state for state in states if state != "C"]
