"""`rowfleet launch` with stand-ins for srun and scontrol. tests/slurm has the real ones."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from rowfleet._program import PROGRAM
from support import PATIENCE, eventually

SRUN = 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"'
SCONTROL = """
case "$1 $2" in
  "show hostnames") echo 127.0.0.1; echo 127.0.0.2 ;;
  "--details show") echo "  Nodes=n[1-2] CPU_IDs=0-3 Mem=100 GRES=" ;;
  "show job") echo "JobId=7 JobName=a JobState=FAILED Requeue=0"; cat state ;;
  *) echo "$@" > requeued ;;
esac
"""
RUNNING = "JobState=RUNNING Requeue=1 BatchFlag=1 PreemptTime=None"
SAVES_ON_SIGTERM = """
save() { trap '' TERM; "$0" checkpoint save "rank$RANK" --ip-config "$ROWFLEET_IP_CONFIG"; exit; }
trap save TERM; touch "ready$RANK"; while :; do sleep 0.1; done
"""


@pytest.fixture(autouse=True)
def allocation(in_a_folder, tmp_path, monkeypatch):
    for name, text in ("srun", SRUN), ("scontrol", SCONTROL):
        Path(name).write_text(f"#!/bin/sh\n{text}")
        Path(name).chmod(0o755)
    Path("state").write_text(RUNNING)
    Path("saves").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-2]")


@contextlib.contextmanager
def launched(script, *flags):
    """Yields once both trainers have made their files `ready`."""
    command = [PROGRAM, "launch", "--checkpoint-dir=saves", *flags, "--", "sh", "-c", script]
    with subprocess.Popen([*command, PROGRAM], stderr=subprocess.PIPE, text=True) as launch:
        try:
            eventually(lambda: len(list(Path().glob("ready*"))) == 2 or launch.poll() is not None)
            yield launch
        finally:
            launch.kill()


def descendants(pid):
    """Each comes before its own children."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = int(stat.read_text().rpartition(")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    found = [pid]
    for parent in found:
        found += children.get(parent, [])
    return found[1:]


@pytest.mark.parametrize(
    ("state", "is_requeued"),
    [
        (RUNNING.replace("None", "2026-01-01T00:00:00"), True),
        (RUNNING.replace("RUNNING", "COMPLETING"), False),
    ],
)
def test_servers_outlast_a_sigterm_to_all_and_only_a_preemption_requeues(state, is_requeued):
    with launched(SAVES_ON_SIGTERM, "--copies=2") as launch:
        Path("state").write_text(state)
        for pid in descendants(launch.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        errors = launch.communicate(timeout=PATIENCE)[1]
    assert launch.returncode == 128 + signal.SIGTERM
    assert Path("saves/rank0").is_dir() and Path("saves/rank1").is_dir(), errors
    assert Path("requeued").exists() == is_requeued


def test_the_warning_requeues_even_if_a_trainer_outstays_the_stop_timeout():
    deaf = """trap '' TERM; touch "ready$RANK"; exec sleep 600"""
    with launched(deaf, "--stop-timeout=0.5") as launch:
        launch.send_signal(signal.SIGUSR1)
        errors = launch.communicate(timeout=PATIENCE)[1]
    assert "[trainer 1] rowfleet: killed, 0.5 s after the request to stop" in errors
    assert Path("requeued").read_text() == "requeue Incomplete 7\n"


def test_a_requeued_job_restores_the_latest_checkpoint_and_is_not_requeued_again(monkeypatch):
    monkeypatch.setenv("SLURM_RESTART_COUNT", "3")
    with launched('echo "$TORCHELASTIC_RESTART_COUNT" > "ready$RANK"', "--restore=first") as launch:
        errors = launch.communicate(timeout=PATIENCE)[1]
    assert launch.returncode == 0 and "starts with --restore latest" in errors
    assert Path("ready1").read_text() == "3\n"
    assert not Path("requeued").exists()
