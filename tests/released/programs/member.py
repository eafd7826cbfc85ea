"""One of two trainers that share collectives and synchronous steps: member.py IP_CONFIG"""

import sys

import numpy as np

import rowfleet

STRATEGIES = ("auto", "centralized", "tree(2)", "ring", "balanced", "server")


def main(ip_config):
    ramp = np.arange(300_000, dtype=np.float32)
    for same_host in (True, False):
        with rowfleet.connect(ip_config, job=f"job-{same_host}", same_host=same_host) as client:
            share = client.rank + 1
            with client.group("dense") as group:
                for strategy in STRATEGIES:
                    summed = group.all_reduce(ramp * share, "sum", strategy=strategy)
                    assert np.array_equal(summed, ramp * 3), strategy
                for root in range(2):
                    assert np.array_equal(group.broadcast(ramp * share, root), ramp * (root + 1))

            handler = rowfleet.Handler("sgd", {"lr": 1})
            table = client.create_table(client.job, (2,), push_handler=handler)
            for step in range(3):
                table.push([0, 1], [share, share], step=step)
            assert table.pull([0, 1]).tolist() == [-9, -9]
            client.barrier()


if __name__ == "__main__":
    main(*sys.argv[1:])
