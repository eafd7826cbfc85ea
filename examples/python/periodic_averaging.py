"""Trainers learn alone and average now and then, while some are killed and others are added.

usage: python examples/python/periodic_averaging.py

That starts a fleet, and runs this file again for each trainer. In the end none of the first three
is left, and the model that they began lives on.
"""

import contextlib
import os
import subprocess
import sys

import torch
from torch import Tensor
from torch.nn import functional

import rowfleet

FEATURES, CLASSES, STEPS_PER_ROUND, BATCH = 20, 5, 20, 64
TRUTH = torch.randn(FEATURES, CLASSES, generator=torch.Generator().manual_seed(0))


def made_up(count: int) -> tuple[Tensor, Tensor]:
    features = torch.randn(count, FEATURES)
    return features, (features @ TRUTH).argmax(1)


def train(name: str) -> None:
    """Prints its accuracy after each round, until it is killed."""
    torch.manual_seed(0)  # Those who find nobody to fetch from begin alike.
    model = torch.nn.Sequential(
        torch.nn.Linear(FEATURES, 64), torch.nn.ReLU(), torch.nn.Linear(64, CLASSES)
    )
    torch.seed()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    client = rowfleet.connect()
    averager = client.averager("model", target_size=3, min_size=2, window=1)
    with contextlib.suppress(rowfleet.NotFound):
        log(f"{name} has fetched round {averager.fetch(model.parameters(), wait=1)}")
    while True:
        for _ in range(STEPS_PER_ROUND):
            features, labels = made_up(BATCH)
            optimizer.zero_grad()
            functional.cross_entropy(model(features), labels).backward()
            optimizer.step()
        try:
            averaged = averager.average(model.parameters(), payload=name.encode())
        except (rowfleet.Aborted, rowfleet.DeadlineExceeded) as error:
            log(f"{name}: {error}")  # Its model is as it was, so it just goes on.
            continue
        if averaged.position == 0:
            names = sorted(member.payload.decode() for member in averaged.members)
            log(f"round {averaged.rounds} among {', '.join(names)}")
        features, labels = made_up(2000)
        print((model(features).argmax(1) == labels).float().mean().item(), flush=True)


def log(line: str) -> None:
    sys.stderr.write(line + "\n")


def accuracy_after(rounds: int, trainer: "subprocess.Popen[bytes]") -> float:
    assert trainer.stdout is not None
    return [float(trainer.stdout.readline()) for _ in range(rounds)][-1]


def main() -> None:
    if len(sys.argv) > 1:
        return train(sys.argv[1])
    with rowfleet.LocalFleet() as fleet, contextlib.ExitStack() as running:
        variables = {"OMP_NUM_THREADS": "1", **os.environ, "ROWFLEET_IP_CONFIG": fleet.ip_config}
        trainers = {}

        def start(name: str) -> None:
            command = [sys.executable, __file__, name]
            trainers[name] = subprocess.Popen(command, env=variables, stdout=subprocess.PIPE)
            running.enter_context(trainers[name])
            running.callback(trainers[name].kill)

        for name in "abc":
            start(name)
        for name in "abc":
            accuracy = accuracy_after(3, trainers[name])
        for old, new in zip("abc", "def", strict=True):
            log(f"killing {old}, and adding {new}")
            trainers[old].kill()
            start(new)
            accuracy = accuracy_after(3, trainers[new])
    print(f"accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
