"""Trains tables with an installed wheel, and prints a hash of their bits.

The system's libstdc++ is loaded first and for all to see, as torch does it. Then come two packages
that have an Abseil and a protobuf of their own.
"""

import ctypes
import hashlib
import subprocess
import sys

ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)

import grpc  # noqa: E402, F401
import numpy as np  # noqa: E402
import pyarrow  # noqa: E402, F401

import rowfleet  # noqa: E402

HANDLERS = [
    "add",
    "sgd",
    "adagrad",
    "rowwise_adagrad",
    "adam",
    "row += tanh(value) * exp(-abs(row))",
]
ROWS, WIDTH = 1000, 37


def train(client, dtype, handler):
    initializer = rowfleet.Normal(stddev=0.1, seed=1)
    table = client.create_table("t", (ROWS, WIDTH), dtype, initializer=initializer)
    table.set_push_handler(handler)
    before = table.pull(range(ROWS))
    for step in range(1, 4):
        ids = np.arange(600) ** 2 * step % ROWS  # With repeats.
        table.push(ids, (np.arange(600 * WIDTH) * step % 101 - 50).reshape(600, WIDTH) / 64)
    after = table.pull(range(ROWS))
    assert np.isfinite(after).all() and (after != before).any()
    pooled = table.pull_pooled(ids.reshape(-1, 6))
    client.delete_table("t")
    return after.tobytes() + pooled.tobytes()


def main():
    digest = hashlib.sha256()
    with rowfleet.LocalFleet(partitions=2, copies=2) as fleet, rowfleet.connect(fleet) as client:
        for dtype in ("float16", "bfloat16", "float32", "float64"):
            for handler in HANDLERS:
                digest.update(train(client, dtype, handler))
        try:
            client.table("absent")
        except rowfleet.NotFound:
            pass
        else:
            raise AssertionError("an error did not cross from C++ to Python")
        status = [sys.executable, "-m", "rowfleet", "status", "--ip-config", fleet.ip_config]
        subprocess.run(status, check=True, stdout=subprocess.DEVNULL)
    print(digest.hexdigest())


main()
