"""What `rowfleet launch` makes of an allocation."""

import json
import re

import pytest

DESCRIBE = """
import json, os, sys, rowfleet, torch
torch.distributed.init_process_group("gloo")
with rowfleet.connect() as client:
    client.barrier()
    facts = {"rank": client.rank, "size": client.world_size, "host": os.uname().nodename}
    facts |= {"arguments": sys.argv[1:], "tables": [spec.name for spec in client.tables()]}
    with open(f"{client.rank}.json", "w") as file:
        json.dump({**os.environ, **facts}, file)
torch.distributed.destroy_process_group()
"""


def test_trainers_get_their_ranks_their_arguments_and_the_tables_of_a_config(cluster, tmp_path):
    (tmp_path / "fleet.yaml").write_text("copies: 2\ntables: [{name: counts, shape: [10]}]\n")
    arguments = ["", "a b", "$(x) `y` ; '\"\\", "--help"]
    options = ["--nodes=2", "--ntasks-per-node=3", "--cpus-per-task=2", "--export=ALL,GIVEN=this"]
    flags = ["--config=fleet.yaml", "--num-trainers=2"]
    job = cluster.launch(tmp_path, options, flags, ["python", "-c", DESCRIBE, *arguments])
    assert job.await_rest() == "COMPLETED", job.output()
    for rank in range(4):
        seen = json.loads((tmp_path / f"{rank}.json").read_text())
        expected = {"size": 4, "host": f"node{1 + rank // 2}", "arguments": arguments}
        expected |= {"tables": ["counts"], "GIVEN": "this", "SLURM_JOB_ID": job.id}
        expected |= {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank % 2), "SLURM_NTASKS": "4"}
        expected |= {"SLURM_CPUS_PER_TASK": "2", "SLURM_CPUS_ON_NODE": "6", "SLURM_NNODES": "2"}
        assert {name: seen[name] for name in expected} == expected
        assert seen["ROWFLEET_TOKEN"] not in job.output()
    assert not list(tmp_path.glob("**/ip_config*"))


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ("--ntasks-per-node=2 --cpus-per-task=3 --gpus-per-task=1 --mem-per-cpu=10", [(6, 2)] * 2),
        ("--ntasks=17 --gpus=4 --mem=1G", [(1, 2), (16, 2)]),
        ("--gpus=3 --cpus-per-task=2", [(2, 1), (2, 2)]),
        ("--gpus-per-node=2 --cpus-per-gpu=2 --mem-per-gpu=100", [(4, 2)] * 2),
        ("--nodes=1 --gres=gpu:typed:2", [(1, 2)]),
        ("--exclusive", [(16, 2)] * 2),
    ],
)
def test_a_trainer_has_the_jobs_cpus_and_gpus_on_its_node(cluster, tmp_path, options, shares):
    report = ["sh", "-c", 'echo "has $SLURM_CPUS_ON_NODE and $CUDA_VISIBLE_DEVICES"']
    job = cluster.launch(tmp_path, ["--nodes=2", *options.split()], [], report)
    assert job.await_rest() == "COMPLETED", job.output()
    seen = re.findall(r"has (\d+) and (.+)", job.output())
    assert sorted((int(cpus), len(gpus.split(","))) for cpus, gpus in seen) == shares


def test_jobs_that_share_nodes_have_their_own_ports_and_state(cluster, tmp_path):
    wait = 'echo "ports" $MASTER_PORT $(cut -d" " -f2 "$ROWFLEET_IP_CONFIG" | head -1); '
    wait += "until [ -e ../go ]; do sleep 0.1; done"
    jobs = [
        cluster.launch(tmp_path / name, ["--nodes=2"], ["--copies=2"], ["sh", "-c", wait])
        for name in "ab"
    ]
    for job in jobs:
        job.await_output("] ports", count=2)
    (tmp_path / "go").touch()
    assert [job.await_rest() for job in jobs] == ["COMPLETED"] * 2
    ports = {
        port for job in jobs for port in re.search(r"ports (\d+) (\d+)", job.output()).groups()
    }
    assert len(ports) == 4
    states = {re.search(r'its state in "(.*)/', job.output())[1] for job in jobs}
    assert len(states) == 2


def test_a_job_whose_trainer_fails_ends_with_that_code(cluster, tmp_path):
    fail = '[ "$RANK" = 1 ] && exit 42; exec sleep 600'
    job = cluster.launch(tmp_path, ["--nodes=2"], [], ["sh", "-c", fail])
    assert (job.await_rest(), job["ExitCode"], job["Restarts"]) == ("FAILED", "42:0", "0")
    assert "node2: trainer 1 has ended with code 42" in job.output()


def test_salloc_needs_no_checkpoints(cluster, tmp_path):
    command = ["rowfleet", "launch", "--", "sh", "-c", "echo on $(hostname)"]
    output = cluster.run("salloc", "--nodes=2", *command, cwd=tmp_path)
    assert "[trainer 0] on node1" in output and "[trainer 1] on node2" in output


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("rowfleet launch -- true", "give launch a --checkpoint-dir, or give sbatch --no-requeue"),
        ("rowfleet launch --checkpoint-dir=. --num-clients=2 -- true", "without a last checkpoint"),
        ("rowfleet launch --checkpoint-dir=none -- true", '"none" is not a directory'),
        ("srun rowfleet launch --checkpoint-dir=. -- true", "run it without srun"),
        (
            # Only the batch script's node sees what is mounted here.
            "mkdir own; unshare --mount sh -c "
            "'mount --types=tmpfs none own && rowfleet launch --checkpoint-dir=own -- true'",
            "all nodes must share the folder",
        ),
    ],
)
def test_a_setting_that_would_lose_work_is_refused_at_the_start(cluster, tmp_path, script, message):
    job = cluster.submit(tmp_path, "--nodes=2", f"--wrap={script}")
    assert job.await_rest() == "FAILED"
    assert message in job.output()
