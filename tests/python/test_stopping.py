"""rowfleet.StopSignal."""

import contextlib
import os
import signal

import pytest
import torch

import rowfleet
import rowfleet.torch
from support import PATIENCE, output_of, script, together


def test_all_trainers_stop_at_one_step_when_one_gets_the_signal(fleet):
    code = """
        import itertools, sys, rowfleet
        with rowfleet.connect(sys.argv[1], job="stops", rank=int(sys.argv[2]), world_size=3) as job:
            with rowfleet.StopSignal(job) as stop:
                print(stop.requested())
                step = next(step for step in itertools.count() if stop.requested())
                print(step, stop.requested())
    """
    with contextlib.ExitStack() as running:
        trainers = [running.enter_context(script(code, fleet.ip_config, rank)) for rank in range(3)]
        assert [one.stdout.readline() for one in trainers] == ["False\n"] * 3
        trainers[1].terminate()
        assert [one.wait(PATIENCE) for one in trainers] == [0] * 3
        (ending,) = {one.stdout.read() for one in trainers}
        assert ending.endswith(" True\n")


def test_the_signal_is_caught_only_inside_the_block(client):
    before = signal.getsignal(signal.SIGTERM)
    with rowfleet.StopSignal(client) as stop:
        assert not stop.requested()
        os.kill(os.getpid(), signal.SIGTERM)
        assert stop.requested()
    assert signal.getsignal(signal.SIGTERM) == before


def test_forked_workers_outlast_a_signal_to_all_but_obey_their_parent(fleet):
    code = """
        import multiprocessing, os, signal, subprocess, sys, torch, rowfleet
        os.setpgid(0, 0)
        with rowfleet.connect(sys.argv[1]) as client, rowfleet.StopSignal(client) as stop:
            plain = multiprocessing.get_context("fork").Process(target=signal.pause)
            plain.start()
            options = {"num_workers": 1, "multiprocessing_context": "fork"}
            batches = iter(torch.utils.data.DataLoader(range(50), **options))
            next(batches)
            subprocess.run(["sh", "-c", f"kill -TERM -{os.getpid()}"], start_new_session=True)
            print(stop.requested(), len([next(batches) for _ in range(40)]), plain.is_alive())
            for child in plain, *batches._workers:
                child.terminate()
                child.join()
                print(child.exitcode)
    """
    assert output_of(code, fleet.ip_config).split() == ["True", "40", "True", "-15", "0"]


def test_a_use_that_could_not_work_is_refused(client):
    stop = rowfleet.StopSignal(client)
    with pytest.raises(rowfleet.FailedPrecondition, match="inside `with"):
        stop.requested()
    with pytest.raises(rowfleet.FailedPrecondition, match="main thread"):
        together(lambda _: stop.__enter__(), 1)
    optimizer = rowfleet.torch.SGD(torch.nn.Sequential(rowfleet.torch.Embedding(client, "e", 1, 1)))
    with stop:
        with pytest.raises(rowfleet.FailedPrecondition, match="already inside"):
            rowfleet.StopSignal(client).__enter__()
        with optimizer.join(), pytest.raises(rowfleet.FailedPrecondition, match="outside the join"):
            stop.requested()
