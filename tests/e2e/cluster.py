"""A real Slurm of one node, on loopback in namespaces of its own: it reaches and leaves nothing."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

NODE = "node1"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=main Nodes={node} Default=YES MaxTime=60
PartitionName=other Nodes={node} MaxTime=60
"""

# The first process of the namespace: all ends with it, and it ends when the tests close its input.
# The resolver ignores IPv4 on a machine whose only address is 127.0.0.1, hence the second one.
DAEMONS = """
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
munged --foreground --socket "$PWD/munge.socket" --key-file "$PWD/munge.key" --pid-file "$PWD/munge.pid" \\
  --seed-file "$PWD/munge.seed" &
until [ -S munge.socket ]; do kill -0 $!; sleep 0.05; done
slurmctld -D &
slurmd -D -N "$1" &
echo started
read -r _
"""


def wait_until(holds, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class Cluster:
    """`bin` has Slurm's commands, which work from outside the namespaces."""

    def __init__(self, folder, pid):
        self.bin = folder / "bin"
        self.bin.mkdir()
        for name in ("sbatch", "squeue", "scancel", "sinfo", "scontrol"):
            inside = [program("nsenter"), f"--net=/proc/{pid}/ns/net", program(name)]
            command = shlex.join(["env", f"SLURM_CONF={folder}/slurm.conf", *inside])
            (self.bin / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.bin / name).chmod(0o755)

    def ask(self, name, *arguments):
        return subprocess.check_output([self.bin / name, *arguments], text=True).strip()

    def jobs(self, *options, field="%A"):
        """One field of each job that waits, runs or is ending."""
        return self.ask("squeue", "--noheader", f"--format={field}", *options).split()


def program(name):
    path = shutil.which(name, path=SYSTEM_PATH)
    assert path, f"{name} is missing: scripts/test installs it"
    return path


@contextlib.contextmanager
def running_cluster():
    for name in ("munged", "slurmctld", "slurmd", "ip"):
        program(name)
    # Not under pytest's folder: munged wants a short path that everyone may enter.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, node=NODE))
        namespaces = ["--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]
        with subprocess.Popen(
            [program("unshare"), *namespaces, "bash", "-ec", DAEMONS, "daemons", NODE],
            cwd=folder,
            env={"PATH": SYSTEM_PATH, "SLURM_CONF": str(folder / "slurm.conf")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as daemons:
            assert daemons.stdout.readline() == b"started\n"
            cluster = Cluster(folder, daemons.pid)
            wait_until(lambda: cluster.ask("sinfo", "--noheader", "--format=%T") == "idle", "the node")
            yield cluster
