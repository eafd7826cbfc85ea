"""A matrix factorization that can be stopped at any step, and ends with the same bits regardless.

usage: rowfleet launch --checkpoint-dir FOLDER ... -- python examples/python/resumable.py

On SIGTERM all trainers save at the same step and end, and the next run goes on from there.
deploy/slurm/train.sbatch runs it under Slurm.
"""

import argparse
import hashlib
import sys

import torch
from torch import Tensor
from torch.nn import functional

import rowfleet
import rowfleet.torch

USERS, ITEMS, TASTES, WIDTH, BATCH = 2000, 1000, 20, 16, 256


class Factors(torch.nn.Module):
    def __init__(self, client: rowfleet.Client) -> None:
        super().__init__()
        small = [rowfleet.Normal(stddev=0.1, seed=seed) for seed in range(2)]
        self.users = rowfleet.torch.Embedding(client, "users", USERS, WIDTH, initializer=small[0])
        self.items = rowfleet.torch.Embedding(client, "items", ITEMS, WIDTH, initializer=small[1])

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        scores: Tensor = (self.users(users) * self.items(items)).sum(1)
        return scores


def made_up_ratings() -> tuple[Tensor, Tensor, Tensor]:
    """Draws from torch's global generator, whose state is in every checkpoint."""
    users, items = torch.randint(USERS, (BATCH,)), torch.randint(ITEMS, (BATCH,))
    return users, items, torch.cos(users % TASTES - items % TASTES)


def train(client: rowfleet.Client, model: Factors, steps: int, save_every: int) -> None:
    optimizer = rowfleet.torch.Adagrad(model, lr=0.1)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}

    def log(text: str) -> None:
        if client.rank == 0:
            print(text, flush=True)

    with rowfleet.StopSignal(client) as stop:
        start = rowfleet.torch.resume(client, state)
        log(f"{client.world_size} trainers start at step {start}")
        for done in range(start + 1, steps + 1):
            users, items, ratings = made_up_ratings()
            loss = functional.mse_loss(model(users, items), ratings)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
            if done % 100 == 0:
                log(f"step {done}: loss {loss.item():.4f}")
            if stop.requested():
                rowfleet.torch.save(client, state, done)
                log(f"saved at step {done}, and stopping")
                sys.exit(143)  # As for SIGTERM. With 0, a scheduler would think the job finished.
            if done % save_every == 0 or done == steps:  # A failed node gives no warning.
                rowfleet.torch.save(client, state, done)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a model that survives being stopped.")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--save-every", type=int, default=1000, help="steps between checkpoints")
    options = parser.parse_args()
    with rowfleet.connect() as client:  # Its fleet, its rank and its job are the launcher's.
        torch.manual_seed(client.rank)
        model = Factors(client)
        train(client, model, options.steps, options.save_every)
        if client.rank == 0:
            rows = b"".join(bytes(one.table[:].data) for one in (model.users, model.items))
            print(f"SHA-256 of the rows: {hashlib.sha256(rows).hexdigest()}")


if __name__ == "__main__":
    main()
