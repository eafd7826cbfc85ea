"""Acts on a table of each kind, and prints checksums: tables.py IP_CONFIG [create|train]...

It uses only what the last release has. The servers need the example plugin.
"""

import hashlib
import json
import sys

import numpy as np

import rowfleet
from rowfleet import Handler

ROWS, WIDTH = 600, 8
# For each table: its dtype, its policy, its push handler and the names of that handler's state.
TABLES = {
    "adam": ("float32", "range", Handler("adam", {"lr": 0.1}), ["m", "v", "step"]),
    "adamw": ("float64", "interleaved", Handler("adamw"), ["m", "v", "step"]),
    "adagrad": ("bfloat16", "range", Handler("adagrad"), ["sum"]),
    "rowwise": ("float16", "node", Handler("rowwise_adagrad"), ["sum"]),
    "sgd": ("float32", "node", Handler("sgd", {"momentum": 0.5}, "mean"), ["momentum"]),
    "formula": ("float32", "range", Handler("m = 0.5 * m + value; row -= k * m", {"k": 2}), ["m"]),
    "plugin": ("float32", "range", Handler("clipped_sgd", {"lr": 0.1, "max_norm": 1}, "sum"), []),
    "add": ("int64", "interleaved", Handler("add"), []),
    "max": ("int8", "range", Handler("max"), []),
    "assign": ("int32", "range", Handler("assign"), []),
}


def create(client):
    client.register_book(rowfleet.PartitionBook.from_maps(2, np.arange(ROWS) % 3 // 2, [0, 1]))
    for name, (dtype, policy, handler, _) in TABLES.items():
        start = rowfleet.Normal(seed=1) if "float" in dtype else rowfleet.Uniform(0, 5, seed=2)
        client.create_table(
            name, (ROWS, WIDTH), dtype, policy=policy, initializer=start, push_handler=handler
        )
    client.table("plugin").set_pull_handler("unit_length")
    client.create_table("dropped", (1,))
    client.delete_table("dropped")


def train(client):
    ids = np.arange(900) ** 2 % ROWS  # With repeats.
    values = np.arange(len(ids) * WIDTH).reshape(-1, WIDTH) % 11 - 5
    batch = client.batch()
    for name in TABLES:
        client.table(name).push(ids, values)
        batch.push(client.table(name), ids[::-1], values)
    batch.run()
    client.table("adam").push(ids, values, lr=0.5, step=0)
    client.table("assign")[7] = 9
    client.barrier()


def checksums(client):
    ids = np.arange(ROWS)
    assert "dropped" not in [spec.name for spec in client.tables()]
    arrays = {"pooled": client.table("adam").pull_pooled(ids.reshape(-1, 6), mode="mean")}
    for name, (*_, states) in TABLES.items():
        table = client.table(name)
        arrays[name] = table.read(ids)
        arrays[f"{name} pulled"] = table.pull(ids)
        arrays[f"{name} nonzero"] = np.int64(table.count_nonzero())
        arrays |= {f"{name} {state}": table.state(state).read(ids) for state in states}
    return {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()}


def main(ip_config, *actions):
    with rowfleet.connect(ip_config, same_host=False, chunk_bytes=4096) as client:
        for action in actions:
            {"create": create, "train": train}[action](client)
        over_the_network = checksums(client)
    with rowfleet.connect(ip_config) as client:
        assert checksums(client) == over_the_network
    print(json.dumps(over_the_network))


if __name__ == "__main__":
    main(*sys.argv[1:])
