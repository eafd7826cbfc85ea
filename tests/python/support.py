"""Real processes and free ports for tests."""

import contextlib
import multiprocessing
import os
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MARKET = ROOT / "tests/data/market-3/market.json"
CORA = ROOT.parent / "shared/data/cora"
CRITEO = ROOT.parent / "shared/data/criteo/train.csv"
PATIENCE = 120  # Far longer than anything takes.

needs_cora = pytest.mark.skipif(not CORA.exists(), reason="no ../shared/data")
needs_criteo = pytest.mark.skipif(not CRITEO.exists(), reason="no ../shared/data")


def eventually(condition, period=0.01, describe=lambda: "", patience=PATIENCE):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(period)
    return result


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def together(function, count):
    """Runs it for each rank, on threads."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


@contextlib.contextmanager
def ip_config(folder, machines=1, ports=1):
    """Each machine has a run of ports, which the system gives to nobody else meanwhile."""
    with contextlib.ExitStack() as held:
        firsts = []
        while len(firsts) < machines:
            first = 0
            with contextlib.suppress(OSError, OverflowError):
                for offset in range(ports):
                    reserved = held.enter_context(socket.socket())
                    reserved.bind(("127.0.0.1", first and first + offset))
                    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    first = first or reserved.getsockname()[1]
                firsts.append(first)
        path = folder / "ip_config.txt"
        path.write_text("".join(f"127.0.0.1 {first}\n" for first in firsts))
        yield str(path)


@contextlib.contextmanager
def script(code, *arguments):
    command = [sys.executable, "-B", "-u", "-c", textwrap.dedent(code), *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True, cwd="/"
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(code, *arguments):
    with script(code, *arguments) as process:
        output = process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == 0
        return output


def _run_with(environment, function, arguments):
    os.environ.update(environment)
    function(*arguments)


def spawn_all(*programs):
    """Each is a function, its arguments and its variables. All must exit with 0."""
    context = multiprocessing.get_context("spawn")
    processes = [
        context.Process(target=_run_with, args=(environment, function, arguments))
        for function, arguments, environment in programs
    ]
    try:
        for process in processes:
            process.start()
        eventually(
            lambda: (
                any(one.exitcode for one in processes)
                or not any(one.is_alive() for one in processes)
            )
        )
        assert [process.exitcode for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
            process.join()
