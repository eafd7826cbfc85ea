"""A click-through model that learns from raw ids, with no vocabulary and no table size.

usage: python examples/python/click_through.py [--data FILE] [--capacity N] [--admit-after N]

FILE is in the format of Criteo's click logs: a label, 13 counts and 26 ids on each line, separated
by tabs or commas. Without it, the clicks are made up.

The model is a factorization machine. It makes one pass over the data, and predicts each batch
before it learns from it, so every prediction is for a line that it has not seen.
"""

import argparse
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rowfleet

COUNTS = [f"I{number}" for number in range(1, 14)]
IDS = [f"C{number}" for number in range(1, 27)]
FACTORS, BATCH = 8, 32

Line = list[str]


def read_lines(path: str) -> Iterator[Line]:
    """Skips a header, and any column before the label."""
    with open(path) as file:
        for text in file:
            line = text.rstrip("\n").replace("\t", ",").split(",")[-1 - len(COUNTS + IDS) :]
            if line[0] in ("0", "1"):
                yield line


def made_up_lines() -> Iterator[Line]:
    """A few ids are common and most are rare. The first three columns decide the click."""
    random = np.random.default_rng(1)
    for ids in random.zipf(1.3, (4000, len(IDS))):
        clicked = random.logistic(scale=0.3) < (ids[:3] % 2).sum() - 2.5
        counts = random.geometric(0.1, len(COUNTS))
        yield [str(int(clicked)), *map(str, counts), *(f"{one:08x}" for one in ids)]


def bucket(count: str) -> str:
    """Gives large counts of about the same size one name."""
    return f"log {int(math.log(float(count)) ** 2)}" if count and float(count) > 2 else count


def keys_of(batch: list[Line]) -> NDArray[np.int64]:
    """One key for each line and column. The namespaces let all columns share one table."""
    _, *columns = zip(*batch, strict=True)
    keys = [
        rowfleet.hash_keys(map(bucket, column) if name in COUNTS else column, namespace=name)
        for name, column in zip(COUNTS + IDS, columns, strict=True)
    ]
    return np.stack(keys, axis=1)


def predict_and_learn(table: rowfleet.Table, keys: NDArray[np.int64], clicks: Any) -> Any:
    """A row is a weight and then the factors. Returns the probabilities of a click."""
    rows = table.pull(keys)
    weights, factors = rows[..., :1], rows[..., 1:]
    others = factors.sum(axis=1, keepdims=True) - factors
    logits = weights.sum(axis=(1, 2)) + (factors * others).sum(axis=(1, 2)) / 2
    predicted = (1 + np.tanh(logits / 2)) / 2
    slopes = np.concatenate([np.ones_like(weights), others], axis=2)
    table.push(keys, (predicted - clicks)[:, None, None] * slopes)
    return predicted


def area_under_curve(predicted: Any, clicks: Any) -> float:
    """The chance that a click is ranked above a line without one."""
    without = np.sort(predicted[clicks == 0])
    return float(np.searchsorted(without, predicted[clicks == 1]).mean() / len(without))


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a click-through model on raw ids.")
    parser.add_argument("--data", help="a file in the format of Criteo's click logs")
    parser.add_argument("--capacity", type=int, help="the most keys to keep")
    parser.add_argument("--admit-after", type=int, default=1, help="the push that admits a key")
    arguments = parser.parse_args()
    lines = read_lines(arguments.data) if arguments.data else made_up_lines()

    with rowfleet.LocalFleet(partitions=2) as fleet, rowfleet.connect(fleet) as client:
        table = client.create_keyed_table(
            "features",
            row_shape=(1 + FACTORS,),
            initializer=rowfleet.Normal(stddev=0.01),
            push_handler=rowfleet.Handler("adagrad", {"lr": 0.05, "eps": 1}),
            capacity=arguments.capacity,
            admit_after=arguments.admit_after,
        )
        results = []
        while batch := list(itertools.islice(lines, BATCH)):
            clicks = np.array([line[0] == "1" for line in batch], np.float32)
            results.append([predict_and_learn(table, keys_of(batch), clicks), clicks])
        predicted, clicks = np.concatenate(results, axis=1)
        print(f"{len(clicks)} lines have left {len(table)} keys in the table")
        half = len(clicks) // 2
        print(f"AUC on the second half {area_under_curve(predicted[half:], clicks[half:]):.3f}")


if __name__ == "__main__":
    main()
