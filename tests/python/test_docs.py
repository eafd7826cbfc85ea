"""The samples in README.md and docs/. Python and YAML are run, and C++ is compiled."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch_geometric
from safetensors.numpy import save_file
from test_pyg import needs_sampler
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.data import Data

import rowfleet
import rowfleet.dgl
import rowfleet.torch
from support import PATIENCE, ROOT, ip_config, together

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

pytestmark = pytest.mark.usefixtures("in_a_folder")


def samples(language):
    """By page and number."""
    return {
        f"{page.stem}-{number}": text
        for page in PAGES
        for number, text in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        )
    }


def smaller(text):
    return re.sub(r"10?_000_000", "1_000", text)


def run(sample, **names):
    """With the names that the sample leaves to its reader. Gives them as it leaves them."""
    names.update(rowfleet=rowfleet, torch=torch, np=np, contextlib=contextlib)
    exec(smaller(samples("python")[sample]), names)
    return names


def run_as_printed(sample, session):
    """Runs a complete sample unchanged. `session` holds only what earlier samples have defined."""
    exec(samples("python")[sample], session)


def save(sample, path):
    """For a sample that the page tells its reader to save as a script."""
    Path(path).write_text(samples("python")[sample])


@contextlib.contextmanager
def terminal(sample):
    """Runs a block of shell commands in the background, and presses Ctrl-C if they outlast it."""
    command = ["bash", "-ec", samples("sh")[sample]]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as shell:
        try:
            yield shell
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGINT)
                try:
                    shell.wait(PATIENCE)
                except subprocess.TimeoutExpired:
                    os.killpg(shell.pid, signal.SIGKILL)
                    raise


@pytest.fixture
def session():
    """The variables of a reader's Python session, which starts empty."""
    names = {}
    yield names
    if "client" in names:
        names["client"].close()


@pytest.fixture
def listed(fleet, client):
    shutil.copy(fleet.ip_config, "ip_config.txt")


def test_every_python_sample_is_run():
    assert set(samples("python")) == set(
        re.findall(r'(?:run|run_as_printed|save)\(\s*"([\w-]+-\d)"', Path(__file__).read_text())
    )


def test_the_readme_trains_two_rows(session):
    run_as_printed("README-0", session)
    assert session["rows"].shape == (2, 128)
    assert session["rows"].mean() == pytest.approx(-0.05, abs=0.005)


def test_the_tutorial_prints_what_it_shows(session, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shown = samples("text")

    run_as_printed("tutorial-0", session)
    assert capsys.readouterr().out == shown["tutorial-0"]
    run_as_printed("tutorial-1", session)
    assert capsys.readouterr().out == shown["tutorial-1"]

    save("tutorial-2", "train.py")
    with terminal("tutorial-1") as servers:
        with terminal("tutorial-2") as trainers:
            assert trainers.communicate(timeout=PATIENCE)[0].endswith(shown["tutorial-2"])
        assert trainers.returncode == 0
        run_as_printed("tutorial-3", session)
        assert capsys.readouterr().out == shown["tutorial-3"]
        run_as_printed("tutorial-4", session)
    assert servers.returncode == 0

    run_as_printed("tutorial-5", session)
    assert capsys.readouterr().out == shown["tutorial-4"]


def test_first_steps_in_python(session):
    run_as_printed("python-0", session)
    assert session["rows"].shape == (2, 128)


def test_defining_a_table(session):
    run_as_printed("tables-0", session)
    assert session["emb"].describe().push_handler.name == "adagrad"
    run_as_printed("tables-1", session)
    assert session["ids"].shape == session["scores"].shape == (2, 10)


def test_keyed_tables(session):
    run_as_printed("keyed-tables-0", session)
    run_as_printed("keyed-tables-1", session)
    assert (session["rows"].shape, session["summed"].shape) == ((3, 2, 64), (3, 64))
    run_as_printed("keyed-tables-2", session)
    assert len(session["ads"]) == 2 + 5
    run_as_printed("keyed-tables-3", session)
    assert session["best_keys"][0] == session["keys"][0, 0]
    run_as_printed("keyed-tables-4", session)


def test_caching(client):
    names = run("caching-0", client=client)
    assert names["features"].cache_info().capacity > 0
    emb = run("caching-1", client=client)["emb"]
    assert run("caching-2", client=client, emb=emb)["optimizer"].wire_dtype == "bfloat16"
    assert emb.pull([3]).sum() == 128


def test_changing_a_handler(session):
    run_as_printed("handlers-0", session)
    assert session["rows"].tolist() == [[-0.5, -1], [-0.25, -0.5], [10, 20]]


def test_steps_in_a_job_of_one(session):
    run_as_printed("jobs-0", session)
    assert session["totals"].pull([0]).tolist() == [3]


def test_a_loop_that_is_run_again_applies_each_step_once():
    def train(emb, step):
        trained.append(step)
        emb.push([0], 1)

    with rowfleet.LocalFleet(checkpoint_dir=".") as fleet:
        for first, steps in (0, 25), (0, 1030), (1000, 1010):
            with rowfleet.connect(fleet) as client:
                trained = []
                emb = run("checkpoints-0", client=client, steps=steps, train=train)["emb"]
                assert trained == list(range(first, steps)) and emb[0][0] == steps


def test_a_group_of_ranks(fleet):
    def member(rank):
        with rowfleet.connect(fleet, job="docs", rank=rank, world_size=2) as client:
            arrays = {name: np.full(1, rank + 1.0) for name in ("parameters", "gradients")}
            run("collectives-0", client=client, **arrays)
            return [array.item() for array in arrays.values()]

    assert together(member, 2) == [[1, 1.5]] * 2


def test_a_group_of_nodes(fleet):
    def member(node):
        with rowfleet.connect(fleet) as client:
            if node:
                group = client.group("dense", nodes=3, peers=[node])
            else:
                group = run("collectives-1", client=client)["group"]
            count = np.ones(1)
            group.all_reduce(count)
            return count.item()

    assert together(member, 3) == [3] * 3


def test_trainers_that_come_and_go(fleet):
    all_fetched = threading.Barrier(4)

    def member(rank):
        model, rounds = torch.nn.Linear(1, 1, bias=False), iter([rank])

        def train_alone():
            all_fetched.wait()
            torch.nn.init.constant_(model.weight, next(rounds))

        with rowfleet.connect(fleet) as client, pytest.raises(StopIteration):
            run("collectives-2", client=client, model=model, train_alone=train_alone, samples=8)
        return model.weight.item()

    assert together(member, 4) == [1.5] * 4


def test_dgl(graph):
    try:
        names = run("dgl-0")
        assert len(names["x"]) == names["blocks"][0].num_src_nodes() > 0
        feat = rowfleet.dgl.distributed.DistTensor(
            (30, 2), torch.float32, part_policy=names["g"].get_node_partition_policy("_N")
        )
        store = rowfleet.dgl.distributed.kvstore.get_kvstore()
        store.register_push_handler(feat.kvstore_key, run("dgl-1")["add"])
        for _ in range(2):
            feat[torch.tensor([7])] = torch.ones(1, 2)
        assert feat[torch.tensor([7])].tolist() == [[2, 2]]
    finally:
        rowfleet.dgl.distributed.exit_client()


def test_a_server_in_python(tmp_path, monkeypatch):
    def use(server):
        monkeypatch.setattr(rowfleet.Server, "wait", wait)
        with rowfleet.connect("ip_config.txt") as client:
            feat = client.table("feat")
            feat.set_push_handler("normalised")
            feat.push([1], np.eye(1, 128, dtype=np.float32) * 5)
            seen.extend(feat.pull([1, 2])[:, 0])

    def ones(ids):
        return np.full((len(ids), 128), 7, np.float32)

    seen, wait = [], rowfleet.Server.wait
    monkeypatch.setattr(rowfleet.Server, "wait", use)
    with ip_config(tmp_path):
        run("python-1", nodes=4, server_id=0, load_rows_of_ids=ones)
    assert seen == [1, 7]


class Model(torch.nn.Module):
    def __init__(self, items, history):
        super().__init__()
        self.items, self.history, self.top = items, history, torch.nn.Linear(128, 1)

    def forward(self, batch):
        return self.top(self.items(batch[:, 0]) + self.history(batch))


@pytest.mark.filterwarnings("error::UserWarning")
def test_embeddings_in_a_model(listed):
    after = run("pytorch-0", Model=Model, steps=9, loss=torch.sum, batch=torch.tensor([[1, 2]]))
    after["client"].close()
    assert after["sparse"].param_groups[0]["lr"] < 0.05


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_collection(client):
    ids = torch.tensor([1, 2])
    loader = [{"user": ids, "ad": ids, "clicked": (ids + 1, ids - 1)}] * 3
    assert len(run("pytorch-1", client=client, loader=loader, loss=torch.sum)["ads"].table) == 3


def test_saving_and_resuming():
    with rowfleet.LocalFleet(checkpoint_dir=".") as fleet, rowfleet.connect(fleet) as client:
        for first, steps in (0, 1500), (1000, 1600):
            model = torch.nn.Sequential(
                rowfleet.torch.Embedding(client, "e", 1, 1), torch.nn.Linear(1, 1)
            )
            state = {"model": model, "dense": torch.optim.SGD(model.parameters())}
            state["sparse"], trained = rowfleet.torch.SGD(model), []
            state["scheduler"] = torch.optim.lr_scheduler.StepLR(state["sparse"], 1)
            run("pytorch-2", client=client, steps=steps, train=trained.append, **state)
            assert trained == list(range(first, steps))


def test_a_loop_that_gets_sigterm_saves_and_goes_on_from_there():
    def train(step):
        trained.append(step)
        if step == 3:
            signal.raise_signal(signal.SIGTERM)

    with rowfleet.LocalFleet(checkpoint_dir=".") as fleet, rowfleet.connect(fleet) as client:
        trained = []
        for ending in pytest.raises(SystemExit, match="143"), contextlib.nullcontext():
            with ending:
                run("slurm-0", client=client, state={}, steps=6, train=train, sys=sys)
        assert trained == list(range(6))


def test_the_hook_for_ddp(client):
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        given = {"model": torch.nn.Linear(1, 1), "DistributedDataParallel": DistributedDataParallel}
        model = run("pytorch-3", client=client, **given)["model"]
        model(torch.full((1, 1), 3.0)).backward()
        assert model.module.weight.grad == 3
    finally:
        torch.distributed.destroy_process_group()


def test_partitioning():
    nodes = torch.arange(12)
    data = Data(edge_index=torch.stack([nodes, nodes // 2]), x=nodes, train_mask=nodes < 8)
    pd.DataFrame({"stars": nodes, "movie": nodes % 3, "user": nodes}).to_parquet("ratings.parquet")
    movies = pd.DataFrame({"movie_id": [2, 1, 0], "genre": ["noir", "war", "noir"]})
    report = run("partitioning-0", data=data, movies=movies)["report"]
    assert report["node_types"] == {"user": 12, "movie": 3}


@pytest.fixture
def graph():
    nodes = torch.arange(30)
    features = {"x": nodes[:, None].float(), "y": nodes, "train_mask": nodes < 9}
    edges = torch.stack([nodes, (nodes + 1) % 30])[:, 1:]
    return Path(rowfleet.partition_graph(edges, "parts", 1, node_features=features)["config"])


@needs_sampler
def test_pyg(graph):
    with rowfleet.LocalFleet(part_config=graph) as fleet, rowfleet.connect(fleet) as client:
        names = run("pyg-0", client=client)
        (batch,), (links,) = names["loader"], names["links"]
        assert batch.batch_size == 9 and len(links.edge_label) == 2 * names["graph"].num_edges()
        (batch,) = run("pyg-1", client=client, torch_geometric=torch_geometric)["loader"]
        assert batch.batch_size == 9


def test_sampling(graph):
    with rowfleet.LocalFleet(part_config=graph) as fleet, rowfleet.connect(fleet) as client:
        names = run("sampling-0", client=client)
        assert len(names["x"]) == len(names["batch"].nodes) > 2
        seen = []
        run("sampling-1", graph=names["graph"], seed_batches=[[0], [1]] * 2, train=seen.append)
        assert [batch.nodes[0] for batch in seen] == [0, 1] * 2
        batch = run("sampling-2", graph=names["graph"], edge_ids=[0, 1])["batch"]
        assert batch.negative_targets.shape == (2, 5) and not {0, 1} & set(batch.edge_ids)


def test_yaml():
    files = samples("yaml")
    assert set(files) == {
        "fleet-0",
        "fleet-1",
        "planning-0",
    }  # Compose's fleet.yaml is like the second.
    Path("network.yaml").write_text(files["planning-0"])
    assert len(rowfleet.plan.balance(1000, network="network.yaml")) == 35

    np.save("feat.npy", np.ones((5, 2)))
    save_file({"item.weight": np.ones((6, 2))}, "model.safetensors")
    Path("fleet.yaml").write_text(smaller(files["fleet-0"]))
    with (
        rowfleet.LocalFleet(config="fleet.yaml", copies=2) as fleet,
        rowfleet.connect(fleet) as client,
    ):
        assert {spec.name for spec in client.tables()} == {"ads", "counts", "emb", "feat", "items"}


def test_cmake():
    used = (ROOT / "tests/install/CMakeLists.txt").read_text()
    for name in re.findall(
        r"rowfleet::\w+|find_package\(.*?\)", "".join(samples("cmake").values())
    ):
        assert name in used


# What the C++ samples leave to their reader.
CONTEXT = """
extern absl::Status status;
extern absl::StatusOr<rowfleet::Client> client;
extern rowfleet::Table table, emb, embeddings, features, labels;
extern rowfleet::FleetConfig fleet, machines;
extern rowfleet::PartitionBook book;
extern std::vector<int64_t> ids, seen, next;
extern std::vector<int64_t> node_owners, edge_owners;
extern std::vector<float> gradients, feature_rows, label_rows, out, weights, bias, rows;
extern int id;
extern int64_t n, nodes, steps;
double schedule(int64_t step);
absl::Status LoadFeatures(std::span<const int64_t> ids, void* rows);
"""


def as_function(number, text):
    if "ROWFLEET_PLUGIN" in text:
        return text
    # A sample may show several ways to make one thing.
    body, scopes = re.subn(r"^auto ", "{ auto ", text, flags=re.M)
    return f"absl::Status Sample{number}() {{\n{body}{'}' * scopes}\nreturn status; }}\n"


def test_cpp_compiles():
    code = "".join(as_function(*pair) for pair in enumerate(samples("cpp").values()))
    includes = re.findall(r"^#include.*\n", code, re.M)
    source = "".join(includes) + CONTEXT + re.sub(r"^#include.*\n", "", code, flags=re.M)
    command = ["g++", "-std=c++20", "-fsyntax-only", "-Wno-unused-result", "-xc++", "-"]
    command += [f"-I{folder}" for folder in ROOT.glob("*/include")]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
