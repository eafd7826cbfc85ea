"""`balanced` beside `ring` and the cost model, among nodes whose links differ. It needs root.

Each node has a network namespace, joined to a bridge in one more. `tc tbf` limits its link in both
directions. The namespaces have no names, and end with their processes.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rowfleet

BRIDGE_IP, PORT = "10.78.0.254", 30050
ROUNDS = 5


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


def run_node(arguments: argparse.Namespace) -> None:
    print("ready", flush=True)
    ip_config = input()  # Its link is up by now.
    rank, rates, size = arguments.node, arguments.mbit, arguments.bytes // 4
    with rowfleet.connect(
        ip_config, job="bench", rank=rank, world_size=len(rates), same_host=False
    ) as client:
        group = client.group("bench", bandwidth=rates[rank] / 1000)
        times: dict[str, list[float]] = {"balanced": [], "ring": []}
        for strategy in list(times) * ROUNDS:
            ones = np.ones(size, np.float32)
            group.all_reduce(np.zeros(1))
            start = time.perf_counter()
            group.all_reduce(ones, strategy=strategy)
            times[strategy].append(
                float(group.all_reduce(np.array(time.perf_counter() - start), "max"))
            )
            assert (ones == len(rates)).all()
    if rank == 0:
        moved = size + (len(rates) - 2) * np.array(rowfleet.plan.balance(size, rates))
        model = max(moved * 32 / 1e6 / rates)
        balanced, ring = map(statistics.median, times.values())
        print(f"cost model {model:.3f} s")
        print(f"balanced   {balanced:.3f} s, {balanced / model:.2f} of the model")
        print(f"ring       {ring:.3f} s, {ring / balanced:.2f} of balanced")


def connect_node(index: int, pid: int, mbit: float) -> None:
    inside = ["nsenter", "--net", f"--target={pid}"]
    port = f"port{index}"
    run("ip", "link", "add", port, "type", "veth", "peer", "name", "eth0", "netns", pid)
    run("ip", "link", "set", port, "master", "br0", "up")
    run(*inside, "ip", "address", "add", f"10.78.0.{index + 1}/24", "dev", "eth0")
    for device in ("lo", "eth0"):
        run(*inside, "ip", "link", "set", device, "up")
    limit = ["root", "tbf", "rate", f"{mbit}mbit", "burst", "128kb", "latency", "20ms"]
    run("tc", "qdisc", "add", "dev", port, *limit)
    run(*inside, "tc", "qdisc", "add", "dev", "eth0", *limit)


def run_bridge(arguments: argparse.Namespace) -> None:
    run("ip", "link", "add", "name", "br0", "type", "bridge")
    run("ip", "address", "add", f"{BRIDGE_IP}/24", "dev", "br0")
    for device in ("lo", "br0"):
        run("ip", "link", "set", "dev", device, "up")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        ip_config = Path(folder, "ip_config.txt")
        ip_config.write_text(f"{BRIDGE_IP} {PORT}\n")
        running.enter_context(rowfleet.Server(ip_config, 0, insecure=True))
        nodes = []
        for index, mbit in enumerate(arguments.mbit):
            command = ["unshare", "--net", sys.executable, *sys.argv, f"--node={index}"]
            node = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            nodes.append(running.enter_context(node))
            running.callback(node.kill)
            assert node.stdin is not None and node.stdout is not None
            node.stdout.readline()
            connect_node(index, node.pid, mbit)
            print(ip_config, file=node.stdin, flush=True)
        for node in nodes:
            print(node.communicate()[0], end="")
            if node.returncode != 0:
                sys.exit("a node has failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mbit", type=float, nargs="+", default=[400, 400, 400, 100])
    parser.add_argument("--bytes", type=int, default=16 << 20)
    parser.add_argument("--node", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--bridge", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.node is not None:
        run_node(arguments)
    elif arguments.bridge:
        run_bridge(arguments)
    else:
        os.environ["PATH"] += ":/usr/sbin:/sbin"
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv, "--bridge"])


if __name__ == "__main__":
    main()
