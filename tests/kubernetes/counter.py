"""A trainer that adds 1 to every row until the file /tmp/stop appears, and checks each sum."""

import time
from pathlib import Path

import numpy as np

import rowfleet

with rowfleet.connect() as client:
    counts = client.create_table("counts", 1000, dtype="int64", push_handler="add")
    # So that a new copy has something to catch up on.
    client.create_table("weights", (100_000, 64), initializer=rowfleet.Normal())
    ids = np.arange(1000)
    count, longest, last = int(counts[0]), 0.0, time.monotonic()
    while not Path("/tmp/stop").exists():
        counts.push(ids, np.ones(1000, np.int64))
        client.barrier()
        count += 1
        assert (counts.pull(ids) == count).all(), f"the rows are not all {count}"
        longest = max(longest, time.monotonic() - last)
        print(count, f"{longest:.2f}")
        time.sleep(0.02)  # The cluster needs the cores too.
        last = time.monotonic()
