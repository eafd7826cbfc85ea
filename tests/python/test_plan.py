import numpy as np
import pytest
import torch

import rowfleet
from rowfleet import plan


def test_balance():
    assert plan.balance(60, [0.55, 0.44, 0.40], min_size=10) == [41, 19, 0]
    assert plan.balance(100, [0, 0, 0, None, None]) == [0, 0, 0, 50, 50]
    with pytest.raises(rowfleet.InvalidArgument, match="no peer"):
        plan.balance(100, [0, 0])


@pytest.mark.parametrize("make", [np.asarray, torch.as_tensor])
def test_any_tensors_come_back_from_any_parts(make):
    dice = np.random.default_rng(1)
    for _ in range(200):
        tensors = [
            make(dice.random(dice.integers(0, 4, dice.integers(5))))
            for _ in range(dice.integers(1, 6))
        ]
        total = sum(len(tensor.reshape(-1)) for tensor in tensors)
        sizes = dice.multinomial(total, [0.5, 0, 0.1, 0.4]).tolist()
        parts = plan.split_into_parts(tensors, sizes)
        assert [len(part) for part in parts] == sizes
        restored = plan.restore_from_parts(parts, [tensor.shape for tensor in tensors])
        assert [(one.shape, one.tolist()) for one in restored] == [
            (one.shape, one.tolist()) for one in tensors
        ]
    whole = make(np.arange(6))
    assert np.shares_memory(plan.split_into_parts([whole, whole], [4, 8])[0], whole)


def test_placement_of_matrices_and_of_a_probed_fleet(fleet):
    network = {"delay_ms": np.zeros((4, 4)), "bandwidth_gbps": np.where(np.eye(4)[::-1], 8, 1)}
    assert plan.placement(network, 2, gradient_gb=0, activation_gb=1)["cost"] == 2
    priced = plan.placement(network, gradient_gb=0, activation_gb=1, evaluate=[[0, 1], [2, 3]])
    assert (priced["cost"], priced["optimal_order"]["cost"]) == (16, 2)
    with pytest.raises(rowfleet.InvalidArgument, match="need 5 devices"):
        plan.placement(network, 5, gradient_gb=0, activation_gb=1)
    assert plan.balance(8, network=plan.probe(fleet.ip_config, seconds=0.01)) == [4, 4]
