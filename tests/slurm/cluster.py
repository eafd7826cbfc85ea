"""A real Slurm cluster on this machine, made of ordinary processes in a sandbox.

The head has munged and slurmctld. Each node has a slurmd, and its own host name and network
namespace, on a bridge that leads nowhere else.
"""

import contextlib
import re
import shlex

from containers.sandbox import Sandbox

import support

NODES = ("node1", "node2")
PATIENCE = 300  # Far longer than anything takes.
KILL_WAIT = 60

_ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(("head", *NODES), 1)}

_BUSY = ("RUNNING", "SIGNALING", "COMPLETING")

_CONFIG = """
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait={kill_wait}
MinJobAge=3600
ReturnToService=2
NodeName=DEFAULT CPUs=16 RealMemory=64000
NodeName=node1 Gres=gpu:typed:2
NodeName=node2 Gres=gpu:2
PartitionName=DEFAULT Nodes=ALL
PartitionName=normal PriorityTier=1 Default=YES
PartitionName=graceful PriorityTier=1 GraceTime=120
PartitionName=urgent PriorityTier=2 PreemptMode=OFF
"""


def eventually(condition, describe=lambda: ""):
    return support.eventually(condition, 0.1, describe, PATIENCE)


class Cluster:
    def __init__(self, folder, environment):
        self.folder = folder
        self._sandbox = Sandbox(folder)
        self._sandbox.environment = {**environment, "SLURM_CONF": str(folder / "slurm.conf")}

    def start(self):
        self._write_config()
        self._make_hosts()
        key = self.folder / "munge.key"
        self.run("mungekey", "--create", f"--keyfile={key}")
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        socket = self.folder / "munge.socket"
        # Without --force, munged wants its socket in a folder that all users can enter.
        self._sandbox.start(
            "munged", "munged", "--foreground", "--force", f"--socket={socket}", *files
        )
        eventually(socket.exists, self.logs)
        self._sandbox.start("slurmctld", "slurmctld", "-D")
        for node in NODES:
            named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec slurmd -D', node]
            self._sandbox.start(node, "nsenter", f"--net=/run/netns/{node}", *named)
        idle = ["sinfo", "--noheader", "--partition=normal", "--states=idle", "--format=%D"]
        eventually(lambda: self.run(*idle, check=False).strip() == str(len(NODES)), self.logs)

    def close(self):
        self._sandbox.close()

    def run(self, *command, cwd=None, check=True):
        """Runs a command on the head, and returns its output and then its errors."""
        ended = self._sandbox.attempt("env", f"--chdir={cwd or self.folder}", *command)
        assert ended.returncode == 0 or not check, ended.stdout + ended.stderr
        return ended.stdout + ended.stderr

    def submit(self, folder, *arguments):
        """Runs sbatch in `folder`, which also gets the job's output."""
        folder.mkdir(exist_ok=True)
        return Job(self, folder, self.run("sbatch", "--parsable", *arguments, cwd=folder).strip())

    def launch(self, folder, options, flags, command):
        """Submits `rowfleet launch FLAGS -- COMMAND` with a checkpoint folder."""
        words = shlex.join(map(str, [*flags, "--", *command]))
        script = 'mkdir -p "saves-$SLURM_JOB_ID"; '
        script += f'exec rowfleet launch --checkpoint-dir "saves-$SLURM_JOB_ID" {words}'
        return self.submit(folder, *options, f"--wrap={script}")

    def cancel_all(self):
        self.run("scancel", "--user=root")
        eventually(lambda: self.run("squeue", "--noheader") == "", self.logs)

    def processes(self, program):
        """The ids, in the cluster's own PID namespace, of the processes that run a program."""
        lines = self.run("ps", "-e", "--no-headers", "--format=pid,comm").splitlines()
        return [line.split()[0] for line in lines if line.split()[1] == program]

    def logs(self):
        return "\n".join(f"{log.name}:\n{log.read_text()}" for log in self.folder.glob("*.log"))

    def _write_config(self):
        config = _CONFIG.format(folder=self.folder, kill_wait=KILL_WAIT)
        (self.folder / "slurm.conf").write_text(config)
        # slurmd loads a cgroup plugin even if nothing uses one. This one then does nothing.
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        # Slurm takes any device file for a GPU.
        gpus = "Name=gpu File=/dev/zero,/dev/full"
        resources = f"NodeName=node1 {gpus} Type=typed\nNodeName=node2 {gpus}\n"
        (self.folder / "gres.conf").write_text(resources)
        hosts = "".join(f"{address} {name}\n" for name, address in _ADDRESSES.items())
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")

    def _make_hosts(self):
        self.run("mount", "--bind", self.folder / "hosts", "/etc/hosts")
        self.run("mount", "--types=tmpfs", "none", "/sys/fs/cgroup")
        commands = ["hostname head", "ip link add name switch up type bridge"]
        commands.append(f"ip address add {_ADDRESSES['head']}/24 dev switch")
        for node in NODES:
            commands += [
                f"ip netns add {node}",
                f"ip link add name {node} up master switch type veth peer name eth0 netns {node}",
                f"ip -netns {node} address add {_ADDRESSES[node]}/24 dev eth0",
                f"ip -netns {node} link set eth0 up",
                f"ip -netns {node} link set lo up",
            ]
        for command in commands:
            self.run(*command.split())


class Job:
    def __init__(self, cluster, folder, number):
        self.cluster, self.folder, self.id = cluster, folder, number

    def __getitem__(self, field):
        """A field of `scontrol show job`."""
        fields = self.cluster.run("scontrol", "show", "job", self.id)
        return re.search(rf"\b{field}=(\S*)", fields)[1]

    def task(self, index):
        return Job(self.cluster, self.folder, f"{self.id}_{index}")

    def update(self, setting):
        self.cluster.run("scontrol", "update", f"JobId={self.id}", setting)

    @contextlib.contextmanager
    def trainers_paused(self):
        """Keeps the Python processes from finishing before Slurm acts. Slurm may wake them."""
        trainers = self.cluster.processes("python")
        self.cluster.run("kill", "-STOP", *trainers)
        yield
        self.cluster.run("kill", "-CONT", *trainers, check=False)

    def output(self):
        path = self.folder / f"slurm-{self.id}.out"
        return path.read_text() if path.exists() else ""

    def await_output(self, text, count=1):
        def has_printed():
            has_ended = self["JobState"] not in ("PENDING", *_BUSY)
            is_there = self.output().count(text) >= count
            assert is_there or not has_ended, self.output()
            return is_there

        eventually(has_printed, self.output)

    def await_rest(self):
        """Waits until this run of the job is over, and returns the job's state."""

        def state():
            now = self["JobState"]
            is_waiting = now == "PENDING" and self["Restarts"] == "0"
            return None if is_waiting or now in _BUSY else now

        return eventually(state, self.output)

    def restart_now(self):
        """Spares a requeued job the two minutes for which Slurm holds it back."""
        restarts = self["Restarts"]
        # A node refuses a job that starts in the second in which its last run was ended.
        self.update("StartTime=now+3seconds")
        eventually(
            lambda: self["JobState"] != "PENDING" or self["Restarts"] != restarts, self.output
        )
