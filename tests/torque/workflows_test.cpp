// Workflow engines as they are installed, each through a reclaim. Every workflow adds up the
// squares of 1, 2 and 3, and its steps wait at a gate so that the owner finds them running.
#include "tests/torque/torque_site.hpp"

namespace sublet::test {
namespace {

constexpr std::string_view conda = "/var/cache/sublet-tests/clients/bin";

class Workflows : public TorqueSite {
 protected:
  void run_through_a_reclaim(const std::string& command) {
    open_site();
    as("", "ip link set lo up");  // the engines talk to their workers
    write("square", "#!/bin/sh\ncd \"$(dirname \"$0\")\"; echo $PBS_JOBID >>started\n" +
                        wait_at("go") + "echo $(($1 * $1))\n");
    as("", "chmod 755 square");
    shell(fmt::format("(USER=alice {}; echo $? >status) >log 2>&1 </dev/null &", command));
    wait_until("a step runs",
               [this] { return !read("started").empty() || !read("status").empty(); });
    ASSERT_EQ(read("status"), "") << read("log");
    const std::string step = shell_quote(words(read("started"))[0]);
    reclaim();
    await_state(step, "S");

    // The engine must see the step in that state, and not take it for lost.
    if (exists(directory() / "polls")) {
      const std::size_t polls = read("polls").size();
      wait_until("the engine has asked again", [&] { return read("polls").size() > polls + 1; });
    }
    give_back();
    open_gate("go");
    await_file("status");
    EXPECT_EQ(trim(read("status")), "0") << read("log");
    EXPECT_EQ(trim(read("result")), "14") << read("log");
    EXPECT_EQ(words(read("started")).size(), 3);
    await_output("qselect -s EHQRW | wc -l", "0");
  }

  // Returns an assignment for PATH, under which each call of the command is noted.
  std::string counting(const std::string& command) const {
    shell("mkdir counted");
    os::replace_file(directory() / "counted" / command,
                     fmt::format("#!/bin/sh\nprintf x >>{}/polls; exec {}/bin/{} \"$@\"\n",
                                 directory().string(), sandbox().directory.string(), command),
                     0755);
    write("polls", "");
    shell("chmod 666 polls");
    return "PATH=$PWD/counted:$PATH ";
  }

  bool has(const std::string& command) const { return attempt(command).status == 0; }
};

TEST_F(Workflows, Snakemake) {
  REQUIRE_ROOT();
  REQUIRE(has("command -v snakemake"), "snakemake is not installed");
  write("Snakefile", R"(rule total:
    input: expand("{n}.txt", n=[1, 2, 3])
    output: "result"
    shell: "awk '{{ sum += $1 }} END {{ print sum }}' {input} >{output}"

rule square:
    output: "{n}.txt"
    shell: "./square {wildcards.n} >{output}"
)");
  write("state",
        "#!/bin/sh\ncase $(qstat -f -x $1) in *'<exit_status>0<'*) echo success ;; "
        "*'<job_state>C'* | '') echo failed ;; *) echo running ;; esac\n");
  shell("chmod 755 state");
  run_through_a_reclaim(counting("qstat") +
                        "snakemake --jobs 3 --cluster 'qsub -l nodes=1:ppn={threads}' "
                        "--cluster-status ./state --cluster-cancel qdel");
}

TEST_F(Workflows, Toil) {
  REQUIRE_ROOT();
  REQUIRE(has("/usr/bin/python3 -c 'import toil'"), "toil is not installed");
  write("flow.py", R"(import os, subprocess
from toil.common import Toil
from toil.job import Job

SMALL = dict(cores=1, memory="500M", disk="1M")

def square(job, here, n):
    return int(subprocess.check_output([here + "/square", str(n)]))

def total(job, squares):
    return sum(squares)

def root(job, here):
    return job.addFollowOnJobFn(total, [job.addChildJobFn(square, here, n, **SMALL).rv() for n in (1, 2, 3)], **SMALL).rv()

if __name__ == "__main__":
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args()) as toil:
        print(toil.start(Job.wrapJobFn(root, os.getcwd(), **SMALL)), file=open("result", "w"))
)");
  run_through_a_reclaim(counting("qstat") +
                        "/usr/bin/python3 flow.py file:store --batchSystem torque --disableCaching "
                        "--retryCount 0 --workDir $PWD");
}

TEST_F(Workflows, Batchtools) {
  REQUIRE_ROOT();
  REQUIRE(has("Rscript -e 'library(batchtools)'"), "R's batchtools is not installed");
  write("job.tmpl", R"(#!/bin/bash
#PBS -N <%= job.name %>
#PBS -o <%= log.file %>
#PBS -l walltime=600,nodes=1:ppn=1,vmem=1024M
#PBS -j oe
<%= if (array.jobs) sprintf("#PBS -t 1-%i", nrow(jobs)) else "" %>
Rscript -e 'batchtools::doJobCollection("<%= uri %>")'
)");
  write("flow.R", R"(library(batchtools)
reg <- makeRegistry("registry")
reg$cluster.functions <- makeClusterFunctionsTORQUE("job.tmpl", scheduler.latency = 0, fs.latency = 0)
batchMap(function(n, here) as.integer(system2(file.path(here, "square"), n, stdout = TRUE)), 1:3, more.args = list(here = getwd()))
submitJobs(data.frame(job.id = 1:3, chunk = 1L), resources = list(chunks.as.arrayjobs = TRUE))
stopifnot(waitForJobs(sleep = 1, expire.after = 1))
cat(reduceResults(`+`), file = "result")
)");
  run_through_a_reclaim(counting("qselect") + "Rscript flow.R");
}

TEST_F(Workflows, DaskJobqueue) {
  REQUIRE_ROOT();
  REQUIRE(has(fmt::format("{}/python -c 'import dask_jobqueue'", conda)),
          "dask-jobqueue is not installed; it takes micromamba");
  write("flow.py", R"(import os, subprocess
from dask_jobqueue import PBSCluster
from distributed import Client

def square(n, here):
    return int(subprocess.check_output([here + "/square", str(n)]))

if __name__ == "__main__":
    with PBSCluster(cores=1, memory="1GB", interface="lo", log_directory=os.getcwd()) as cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        print(sum(client.gather(client.map(square, [1, 2, 3], here=os.getcwd()))), file=open("result", "w"))
)");
  run_through_a_reclaim(fmt::format("{}/python flow.py", conda));
}

TEST_F(Workflows, Parsl) {
  REQUIRE_ROOT();
  REQUIRE(has(fmt::format("{}/python -c 'import parsl'", conda)),
          "Parsl is not installed; it takes micromamba");
  write("flow.py", R"(import os, sys, parsl
from parsl.launchers import SimpleLauncher
from parsl.providers import TorqueProvider

class Provider(TorqueProvider):
    status_polling_interval = 1

@parsl.python_app
def square(n, here):
    import subprocess
    return int(subprocess.check_output([here + "/square", str(n)]))

provider = Provider(launcher=SimpleLauncher(), worker_init=f"export PATH={os.path.dirname(sys.executable)}:$PATH")
executor = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=2, provider=provider)
with parsl.load(parsl.Config(executors=[executor], strategy_period=1, usage_tracking=0)):
    squares = [square(n, os.getcwd()) for n in (1, 2, 3)]
    print(sum(each.result() for each in squares), file=open("result", "w"))
)");
  run_through_a_reclaim(fmt::format("{}PATH={}:$PATH python flow.py", counting("qstat"), conda));
}

}  // namespace
}  // namespace sublet::test
