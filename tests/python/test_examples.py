import shutil
import subprocess
import sys

import torch

from support import CORA, CRITEO, PATIENCE, ROOT, needs_cora, needs_criteo


def _output(name, *arguments):
    command = [sys.executable, "-B", ROOT / "examples/python" / name, *arguments]
    return subprocess.check_output(command, text=True, timeout=PATIENCE)


def _last_figure(name, *arguments):
    return float(_output(name, *arguments).split()[-1])


def test_graphsage_learns_a_graph_of_its_own_just_the_same_when_a_server_is_killed():
    output = _output("graphsage.py", "--epochs=5")
    assert float(output.split()[-1]) > 0.9
    assert _output("graphsage.py", "--epochs=5", "--kill-a-server") == output


@needs_cora
def test_graphsage_on_cora():
    assert _last_figure("graphsage.py", f"--data={CORA}", "--epochs=15") >= 0.77


def test_links_are_predicted_on_a_graph_of_two_types():
    assert _last_figure("link_prediction.py") > 0.8


def test_the_recommender_is_trained_by_two_processes():
    assert _last_figure("recommender.py") > 0.8


def test_clicks_are_learnt_from_raw_ids_in_bounded_tables_and_a_rerun_resumes(tmp_path):
    flags = f"--folder={tmp_path}", "--capacity=100", "--admit-after=2", "--save-every=100"
    assert _last_figure("click_through.py", *flags) > 0.8
    model = torch.load(tmp_path / "model.pt")
    assert len(model["rows.embeddings.C1.keys"]) <= 100
    shutil.rmtree(max(tmp_path.glob("checkpoint-*")))  # As if it had been stopped before its end.
    _last_figure("click_through.py", *flags)
    torch.testing.assert_close(torch.load(tmp_path / "model.pt"), model, rtol=0, atol=0)


@needs_criteo
def test_clicks_on_criteo(tmp_path):
    assert _last_figure("click_through.py", f"--data={CRITEO}", f"--folder={tmp_path}") > 0.68


def test_a_model_outlives_all_the_trainers_that_began_it():
    assert _last_figure("periodic_averaging.py") > 0.88
