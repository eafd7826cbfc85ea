"""A trainer that has no signal handler and never saves. It counts its pushes in a table."""

import itertools
import os

import rowfleet

with rowfleet.connect() as client:
    counts = client.create_table("counts", (client.world_size,), "int64", push_handler="add")
    if os.environ["TORCHELASTIC_RESTART_COUNT"] != "0":
        print(f"trainer {client.rank} finds {counts[client.rank]}")
    else:
        with open(f"acknowledged-{client.rank}", "wb", buffering=0) as record:
            for pushes in itertools.count(1):
                counts.push([client.rank], [1])
                record.write(b".")
                if pushes == 100:
                    print("counting")
