"""A recommender whose embeddings two processes train together, under torchrun.

usage: python examples/python/recommender.py

That starts a fleet, and then runs this file again as

    ROWFLEET_IP_CONFIG=... torchrun --standalone --nproc-per-node 2 recommender.py
"""

import os
import subprocess
import sys

import torch
from torch import Tensor
from torch.nn import functional

import rowfleet
import rowfleet.torch

USERS, ITEMS, TASTES, HISTORY, WIDTH = 2000, 1000, 20, 4, 16
STEPS, BATCH = 200, 512


def liked_by(users: Tensor) -> Tensor:
    """Made-up clicks: nine in ten are on an item of the user's own taste."""
    own = torch.randint(ITEMS // TASTES, users.shape) * TASTES + users % TASTES
    return torch.where(torch.rand(users.shape) < 0.9, own, torch.randint(ITEMS, users.shape))


class Recommender(torch.nn.Module):
    def __init__(self, client: rowfleet.Client) -> None:
        super().__init__()
        small = [rowfleet.Normal(stddev=0.1, seed=seed) for seed in range(3)]
        self.users = rowfleet.torch.Embedding(client, "users", USERS, WIDTH, initializer=small[0])
        self.items = rowfleet.torch.Embedding(client, "items", ITEMS, WIDTH, initializer=small[1])
        self.history = rowfleet.torch.EmbeddingBag(
            client, "history", ITEMS, WIDTH, initializer=small[2]
        )

    def forward(self, users: Tensor) -> Tensor:
        """How far an item that each user clicks is ahead of a random one."""
        taste = self.users(users) + self.history(liked_by(users[:, None].expand(-1, HISTORY)))
        clicked, other = self.items(
            torch.stack([liked_by(users), torch.randint(ITEMS, users.shape)])
        )
        lead: Tensor = (taste * (clicked - other)).sum(1)
        return lead


def train() -> None:
    with rowfleet.connect() as client:  # Its rank and its job are torchrun's.
        torch.manual_seed(client.rank)
        model = Recommender(client)
        optimizer = rowfleet.torch.Adagrad(model, lr=0.2)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
        for step in range(STEPS):
            optimizer.zero_grad()
            loss = -functional.logsigmoid(model(torch.randint(USERS, (BATCH,)))).mean()
            loss.backward()
            optimizer.step()
            scheduler.step()
            if step % 50 == 0:
                print(
                    f"trainer {client.rank} of {client.world_size}, step {step}: loss "
                    f"{loss.item():.3f}",
                    flush=True,
                )
        client.barrier()
        if client.rank == 0:
            with torch.no_grad():
                print(f"AUC {(model(torch.arange(USERS).repeat(5)) > 0).float().mean():.3f}")


def main() -> None:
    if "RANK" in os.environ:
        return train()
    with rowfleet.LocalFleet(partitions=2) as fleet:
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        on_loopback = ["--standalone", "--local-addr=127.0.0.1"]
        variables = {"OMP_NUM_THREADS": "1", **os.environ, "ROWFLEET_IP_CONFIG": fleet.ip_config}
        sys.exit(subprocess.call([*torchrun, *on_loopback, __file__], env=variables))


if __name__ == "__main__":
    main()
