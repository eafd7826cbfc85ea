"""One Redis server on loopback. A key is its 8 bytes, and a value its row's."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import redis
from numpy.typing import NDArray

from peers.keyed.work import WIDTH, Integers, Rows, Store, batches_of, keys_of, rows_of


@contextmanager
def _server() -> Iterator[int]:
    """Gives the port of a new server, once that is listening."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = ["setpriv", "--pdeathsig=KILL", f"{sys.prefix}/usr/bin/redis-server"]
    flags = ["--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    environment = {
        "PATH": os.environ["PATH"],
        "LD_LIBRARY_PATH": f"{sys.prefix}/usr/lib/{os.uname().machine}-linux-gnu",
    }
    with subprocess.Popen([*command, *flags], env=environment, stdout=subprocess.PIPE) as server:
        try:
            if not any(b"Ready to accept" in line for line in server.stdout or ()):
                raise SystemExit(f"Redis did not start on port {port}")
            yield port
        finally:
            server.kill()


def _command(name: bytes, *columns: NDArray[Any]) -> bytes:
    """In Redis's protocol, with the first item of each column, then the second, and so on."""
    count = len(columns[0])

    def repeated(text: bytes) -> NDArray[np.uint8]:
        return np.broadcast_to(np.frombuffer(text, np.uint8), (count, len(text)))

    parts = []
    for column in columns:
        items = column.reshape(count, -1).view(np.uint8)
        parts += [repeated(b"$%d\r\n" % items.shape[1]), items, repeated(b"\r\n")]
    head = b"*%d\r\n$%d\r\n%s\r\n" % (1 + count * len(columns), len(name), name)
    return head + np.hstack(parts).tobytes()


def _fill(port: int, count: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as replies:
        for numbers in batches_of(count):
            link.sendall(_command(b"MSET", keys_of(numbers), rows_of(numbers)))
        # Each lookup also moves a bucket of an unfinished rehash, so none is left for timed calls.
        for numbers in batches_of(count):
            link.sendall(_command(b"EXISTS", keys_of(numbers)))
        sizes = [len(numbers) for numbers in batches_of(count)]
        expected = [b"+OK\r\n"] * len(sizes) + [b":%d\r\n" % size for size in sizes]
        assert all(replies.readline() == reply for reply in expected)


@contextmanager
def filled(count: int) -> Iterator[list[Store]]:
    assert redis.utils.HIREDIS_AVAILABLE
    with _server() as port, redis.Redis("127.0.0.1", port) as client:
        _fill(port, count)

        def pull(keys: Integers) -> Rows:
            rows = b"".join(client.mget(keys.view("V8").tolist()))
            return np.frombuffer(rows, np.float32).reshape(-1, WIDTH)

        yield [Store(count, {"pull": pull})]
