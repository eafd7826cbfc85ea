"""Jobs that Slurm interrupts. Most run the sbatch script and the example that users are given."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "deploy/slurm/train.sbatch"
EXAMPLE = ["python", ROOT / "examples/python/resumable.py", "--steps=1000", "--save-every=10000"]
COUNTER = ["python", Path(__file__).with_name("counter.py")]


def final_rows(job):
    return re.search(r"SHA-256 of the rows: (\w+)", job.output())[1]


def saved_step(job):
    return int(re.search(r"saved at step (\d+), and stopping", job.output())[1])


@pytest.fixture(scope="module")
def uninterrupted(running_cluster, tmp_path_factory):
    job = running_cluster.submit(tmp_path_factory.mktemp("whole"), SCRIPT, *EXAMPLE)
    assert (job.await_rest(), job["Restarts"]) == ("COMPLETED", "0"), job.output()
    return final_rows(job)


def assert_resumes_to(rows, job):
    assert job.await_rest() == "PENDING", job.output()
    job.restart_now()
    assert (job.await_rest(), job["Restarts"]) == ("COMPLETED", "1"), job.output()
    assert 100 <= saved_step(job) < 1000
    assert re.findall(r"4 trainers start at step (\d+)", job.output()) == [
        "0",
        str(saved_step(job)),
    ]
    assert final_rows(job) == rows


def preempt(job):
    job.cluster.submit(job.folder, "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")


@pytest.mark.parametrize("signal", ["B:USR1", "USR1"])
def test_a_job_requeued_at_its_warning_has_the_same_bits(cluster, tmp_path, uninterrupted, signal):
    job = cluster.submit(tmp_path, f"--signal={signal}@300", SCRIPT, *EXAMPLE)
    job.await_output("step 100:")
    with job.trainers_paused():  # Slurm looks at the time limits only twice a minute.
        job.update("TimeLimit=5")
        job.await_output("SIGUSR1")
    job.await_rest()
    job.update("TimeLimit=60")
    assert_resumes_to(uninterrupted, job)
    assert "is requeued ahead of its time limit" in job.output()


@pytest.mark.parametrize("partition", ["normal", "graceful"])
def test_a_preempted_job_has_the_same_bits(cluster, tmp_path, uninterrupted, partition):
    job = cluster.submit(tmp_path, f"--partition={partition}", SCRIPT, *EXAMPLE)
    job.await_output("step 100:")
    with job.trainers_paused():
        preempt(job)
        job.await_output("SIGTERM")
    assert_resumes_to(uninterrupted, job)


def test_a_cancelled_job_saves_and_stays_cancelled(cluster, tmp_path, uninterrupted):
    job = cluster.submit(tmp_path, SCRIPT, *EXAMPLE)
    job.await_output("step 100:")
    cluster.run("scancel", job.id)
    assert (job.await_rest(), job["Restarts"]) == ("CANCELLED", "0")
    assert cluster.processes("rowfleet") == []

    folder = f"--export=ALL,CHECKPOINT_DIR=checkpoints-{job.id}"
    sequel = cluster.submit(tmp_path, folder, SCRIPT, *EXAMPLE)
    assert sequel.await_rest() == "COMPLETED", sequel.output()
    assert f"start at step {saved_step(job)}\n" in sequel.output()
    assert final_rows(sequel) == uninterrupted


def test_a_job_that_reaches_its_time_limit_unwarned_saves_and_ends(cluster, tmp_path):
    command = "mkdir saves; exec rowfleet launch --checkpoint-dir saves -- "
    command += f"python {EXAMPLE[1]} --steps=10000000"
    job = cluster.submit(tmp_path, "--nodes=2", "--time=1", f"--wrap={command}")
    assert (job.await_rest(), job["Restarts"]) == ("TIMEOUT", "0")
    assert saved_step(job) > 0


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("cause", ["warning", "preemption"])
def test_a_trainer_that_never_saves_loses_no_acknowledged_push(cluster, tmp_path, cause, copies):
    job = cluster.launch(tmp_path, ["--nodes=2"], [f"--copies={copies}"], COUNTER)
    job.await_output("counting", count=2)
    if cause == "warning":
        cluster.run("scancel", "--batch", "--signal=USR1", job.id)
    else:
        preempt(job)
    assert job.await_rest() == "PENDING", job.output()
    job.restart_now()
    assert job.await_rest() == "COMPLETED", job.output()
    for rank in range(2):
        found = int(re.search(rf"trainer {rank} finds (\d+)", job.output())[1])
        # The trainer may have died between a push and its record.
        assert found - (tmp_path / f"acknowledged-{rank}").stat().st_size in (0, 1), job.output()


def test_a_job_that_is_cancelled_while_it_saves_is_not_requeued(cluster, tmp_path):
    slow = 'trap "echo saving; trap exit TERM" TERM; echo ready; while :; do sleep 1; done'
    job = cluster.launch(tmp_path, [], [], ["sh", "-c", slow])
    job.await_output("ready")
    cluster.run("scancel", "--batch", "--signal=USR1", job.id)
    job.await_output("saving")
    cluster.run("scancel", job.id)
    assert (job.await_rest(), job["Restarts"]) == ("CANCELLED", "0")


def test_only_the_warned_task_of_an_array_is_requeued(cluster, tmp_path):
    options = ["--array=0-1", "--output=slurm-%A_%a.out"]
    array = cluster.launch(tmp_path, options, [], ["sh", "-c", "echo ready; exec sleep 600"])
    first, last = array.task(0), array.task(1)  # The last has the array's own job id.
    for task in first, last:
        task.await_output("ready")
    cluster.run("scancel", "--batch", "--signal=USR1", last.id)
    assert last.await_rest() == "PENDING"
    assert (first["JobState"], first["Restarts"]) == ("RUNNING", "0")


def test_a_job_with_no_requeue_is_stopped_and_told_why(cluster, tmp_path):
    job = cluster.launch(tmp_path, ["--no-requeue"], [], ["sh", "-c", "echo ready; exec sleep 600"])
    job.await_output("ready")
    cluster.run("scancel", "--batch", "--signal=USR1", job.id)
    assert job.await_rest() == "FAILED"
    assert "takes sbatch --requeue" in job.output()
