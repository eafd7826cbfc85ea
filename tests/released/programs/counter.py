"""Adds 1 to every row of a table without pause, and checks each sum: counter.py IP_CONFIG TABLE

For each line of input it pushes some more, and prints its count. It ends when the input does.
"""

import select
import sys

import numpy as np

import rowfleet


def main(ip_config, name):
    with rowfleet.connect(ip_config, outage_timeout=120, chunk_bytes=4096) as client:
        table = client.create_table(name, (2000,), "int64", push_handler="add")
        ids = np.arange(len(table))
        count = 0

        def push():
            nonlocal count
            table.push(ids, np.ones_like(ids))
            count += 1
            sums = np.unique(table.pull(ids)).tolist()
            assert sums == [count], f"after {count} pushes, the rows of {name} hold {sums}"

        while True:
            push()
            if select.select([sys.stdin], [], [], 0)[0]:
                if not sys.stdin.readline():
                    return
                for _ in range(10):
                    push()
                client.barrier()
                print(count)


if __name__ == "__main__":
    main(*sys.argv[1:])
