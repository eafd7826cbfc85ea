"""DeepFM, a click-through model, trained by two processes on raw ids with no vocabulary.

usage: python examples/python/click_through.py [--data FILE] [--folder FOLDER] [--epochs N]

FILE is in the format of Criteo's click logs: a label, 13 counts and 26 ids on each line, separated
by tabs or commas. It may be a .gz or .bz2 file. Without it, the clicks are made up. Every fifth
line is held out. It needs tqdm for its progress bar.

Checkpoints and the trained model go into FOLDER. Stop the program at any moment and run it again
with the same FOLDER, and it ends with the same model. It starts a fleet, and runs this file again
under torchrun.
"""

import argparse
import contextlib
import csv
import fileinput
import itertools
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

import rowfleet
import rowfleet.torch

COUNTS, COLUMNS = 13, [f"C{number}" for number in range(1, 27)]
FACTORS, HELD_OUT = 8, 5

Line = list[str]
Batch = tuple[Tensor, dict[str, Tensor], Tensor]  # The counts, the keys by column, and the labels.


def parse_line(fields: list[str]) -> Line:
    """Leaves out any column before the label, and makes missing counts 0."""
    line = [field.strip() for field in fields[-1 - COUNTS - len(COLUMNS) :]]
    if len(line) != 1 + COUNTS + len(COLUMNS):
        raise ValueError(f"it has {len(line)} fields, and not a label, 13 counts and 26 ids")
    if line[0] not in ("0", "1", "0.0", "1.0"):
        raise ValueError(f"the label, 40 fields from the end, is {line[0]!r} and not 0 or 1")
    for place in range(1, 1 + COUNTS):
        if line[place].lower() in ("", "na", "nan", "null", "\\n"):
            line[place] = "0"
        elif not re.fullmatch(r"-?\d+(\.0)?", line[place]):
            raise ValueError(f"the count {line[place]!r} is not a whole number")
    return line


def read_lines(path: Path, held_out: bool) -> Iterator[Line]:
    """Skips a header and empty lines."""
    with fileinput.hook_compressed(path, "r", encoding="utf-8-sig") as file:
        reader = csv.reader([])
        try:
            first = file.readline()
            reader = csv.reader(
                itertools.chain([first], file), delimiter=max("\t,;", key=first.count)
            )
            rows = (fields for fields in reader if "".join(fields).strip())
            top = next(rows, [])
            is_header = top[-2:] == ["38", "39"] or not any(f.strip()[:1].isdigit() for f in top)
            for number, fields in enumerate(itertools.chain([] if is_header else [top], rows), 1):
                if (number % HELD_OUT == 0) == held_out:
                    yield parse_line(fields)
        except UnicodeDecodeError:
            sys.exit(f"{path} is not UTF-8 text, plain or in a .gz or .bz2 file")
        except (ValueError, csv.Error) as error:
            sys.exit(f"{path}, line {reader.line_num}: {error}")


def make_up_clicks(path: Path) -> None:
    """A few ids are common and most are rare. The first three columns decide the click."""
    random = np.random.default_rng(1)
    with path.open("w") as file:
        for ids in random.zipf(1.3, (5000, len(COLUMNS))):
            clicked = random.logistic(scale=0.3) < (ids[:3] % 2).sum() - 2.5
            counts = random.geometric(0.1, COUNTS)
            print(int(clicked), *counts, *(f"{one:08x}" for one in ids), sep="\t", file=file)


def in_groups(lines: Iterator[Line], size: int) -> Iterator[list[Line]]:
    while group := list(itertools.islice(lines, size)):
        yield group


def to_batch(lines: list[Line]) -> Batch:
    labels, *columns = zip(*lines, strict=True)
    counts = torch.tensor([[float(text) for text in column] for column in columns[:COUNTS]])
    keys = {
        name: torch.from_numpy(rowfleet.hash_keys(column))
        for name, column in zip(COLUMNS, columns[COUNTS:], strict=True)
    }
    return counts.T.clamp(min=0).log1p(), keys, torch.tensor(list(map(float, labels)))


class DeepFM(torch.nn.Module):
    """Each id has a row with a weight, and then its factors."""

    def __init__(self, client: rowfleet.Client, capacity: int | None, admit_after: int) -> None:
        super().__init__()
        self.rows = rowfleet.torch.EmbeddingCollection(
            {
                name: rowfleet.torch.KeyedEmbedding(
                    client,
                    name,
                    1 + FACTORS,
                    initializer=rowfleet.Normal(stddev=0.01, seed=seed),
                    missing="zeros",
                    capacity=capacity,
                    admit_after=admit_after,
                )
                for seed, name in enumerate(COLUMNS)
            }
        )
        self.deep = torch.nn.Sequential(
            torch.nn.Linear(COUNTS + len(COLUMNS) * FACTORS, 64),
            torch.nn.ReLU(),
            torch.nn.Dropout(0.2),
            torch.nn.Linear(64, 1),
        )

    def forward(self, counts: Tensor, keys: dict[str, Tensor]) -> Tensor:
        rows = torch.stack(list(self.rows(keys).values()), dim=1)
        weights, factors = rows[..., 0], rows[..., 1:]
        pairs = (factors.sum(1).square() - factors.square().sum(1)).sum(1) / 2
        deep: Tensor = self.deep(torch.cat([counts, factors.flatten(1)], dim=1))[:, 0]
        return weights.sum(1) + pairs + deep


def train(client: rowfleet.Client, model: DeepFM, options: argparse.Namespace) -> None:
    parallel = DistributedDataParallel(model)
    dense = torch.optim.Adam(model.parameters(), lr=3e-3)
    sparse = rowfleet.torch.Adagrad(model, lr=options.lr, eps=1e-2)
    size = options.batch * client.world_size
    steps_in_epoch = sum(1 for _ in read_lines(options.data, held_out=False)) // size
    steps = options.epochs * steps_in_epoch
    if steps == 0:
        sys.exit(f"{options.data} has too few lines for one step of {size}")

    state = {"model": model, "dense": dense, "sparse": sparse}
    start = rowfleet.torch.resume(client, state)
    groups = itertools.chain.from_iterable(
        itertools.islice(in_groups(read_lines(options.data, held_out=False), size), steps_in_epoch)
        for _ in range(options.epochs)
    )
    batches = (
        to_batch(group[client.rank :: client.world_size])
        for group in itertools.islice(groups, start, None)
    )
    ahead = model.rows.prefetch(batches, lambda batch: batch[1])
    progress = tqdm(ahead, total=steps, initial=start, unit="step", disable=client.rank != 0)
    for done, (counts, keys, labels) in enumerate(progress, start + 1):
        loss = functional.binary_cross_entropy_with_logits(parallel(counts, keys), labels)
        model.zero_grad()
        loss.backward()
        dense.step()
        sparse.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        if done % options.save_every == 0 or done == steps:
            rowfleet.torch.save(client, state, done, incremental=True)


def area_under_curve(scores: Tensor, labels: Tensor) -> float:
    """The chance that a click is ranked above a line without one."""
    without, clicks = scores[labels == 0].sort().values, scores[labels == 1]
    below = sum(torch.searchsorted(without, clicks, side=side) for side in ("left", "right"))
    return float(torch.as_tensor(below).double().mean() / 2 / len(without))


@torch.no_grad()
def report(model: DeepFM, options: argparse.Namespace) -> None:
    model.eval()
    torch.save(rowfleet.torch.to_local(model).state_dict(), options.folder / "model.pt")
    print(f"{options.folder / 'model.pt'} has the model, with all its keys and rows")

    # The servers search a whole table, and the keys are turned back into ids by the data.
    table, place = model.rows["C2"].table, 1 + COUNTS + COLUMNS.index("C2")
    ids = list(dict.fromkeys(line[place] for line in read_lines(options.data, held_out=False)))
    names = dict(zip(rowfleet.hash_keys(ids).tolist(), ids, strict=True))
    keys, _ = table.nearest(table.read(rowfleet.hash_keys(ids[:1])[0]), k=4, metric="cosine")
    print(f"of {len(table)} ids in C2, the most like {ids[0]}:", *(names[key] for key in keys))

    batches = map(to_batch, in_groups(read_lines(options.data, held_out=True), 4096))
    results = [(model(counts, keys), labels) for counts, keys, labels in batches]
    scores, labels = map(torch.cat, zip(*results, strict=True))
    print(f"AUC on the held-out lines {area_under_curve(scores, labels):.3f}")


def run_trainer(options: argparse.Namespace) -> None:
    torch.distributed.init_process_group("gloo")
    with rowfleet.connect() as client:  # Its rank and its job are torchrun's.
        torch.manual_seed(client.rank)
        model = DeepFM(client, options.capacity, options.admit_after)
        train(client, model, options)
        if client.rank == 0:
            report(model, options)
    torch.distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a click-through model on raw ids.")
    parser.add_argument("--data", type=Path, help="a file in the format of Criteo's click logs")
    parser.add_argument("--folder", type=Path, help="for checkpoints and the model")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch", type=int, default=32, help="lines in each trainer's batch")
    parser.add_argument("--lr", type=float, default=0.05, help="the rows' learning rate")
    parser.add_argument("--save-every", type=int, default=1000, help="steps between checkpoints")
    parser.add_argument("--capacity", type=int, help="the most keys to keep for each column")
    parser.add_argument("--admit-after", type=int, default=1, help="the step that admits a key")
    options = parser.parse_args()
    if "RANK" in os.environ:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no traceback.
        return run_trainer(options)

    folder = options.folder or Path(tempfile.mkdtemp(prefix="click-through-"))
    folder.mkdir(parents=True, exist_ok=True)
    if options.data is None:
        make_up_clicks(folder / "clicks.tsv")
    elif not options.data.is_file():
        parser.error(f"there is no file {options.data}")
    with rowfleet.LocalFleet(partitions=2, checkpoint_dir=folder, keep_checkpoints=2) as fleet:
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        command += ["--standalone", "--local-addr=127.0.0.1", __file__, *sys.argv[1:]]
        command += [f"--folder={folder}", f"--data={options.data or folder / 'clicks.tsv'}"]
        variables = {"OMP_NUM_THREADS": "1", **os.environ, "ROWFLEET_IP_CONFIG": fleet.ip_config}
        sys.exit(subprocess.call(command, env=variables))


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
