import shutil
import subprocess
import sys

import torch
from test_pyg import needs_sampler

from support import CORA, CRITEO, PATIENCE, ROOT, needs_cora, needs_criteo


def _last_figure(name, *arguments):
    command = [sys.executable, "-B", ROOT / "examples/python" / name, *arguments]
    return float(subprocess.check_output(command, text=True, timeout=PATIENCE).split()[-1])


@needs_sampler
def test_graphsage_learns_a_graph_of_its_own():
    assert _last_figure("graphsage.py", "--epochs=5") > 0.9


@needs_sampler
@needs_cora
def test_graphsage_on_cora():
    assert _last_figure("graphsage.py", f"--data={CORA}") >= 0.77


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
