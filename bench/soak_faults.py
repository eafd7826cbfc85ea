"""What soak.py does to its fleet. The fleet is whole again after each fault."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import rowfleet


def run(*arguments: str) -> None:
    subprocess.run(
        [sys.executable, "-m", "rowfleet", *arguments], check=True, stdout=subprocess.DEVNULL
    )


class Faults:
    def __init__(self, fleet: rowfleet.LocalFleet, client: rowfleet.Client, folder: Path) -> None:
        self.counts: Counter[str] = Counter()
        self._fleet, self._client, self._folder = fleet, client, folder

    def strike(self, partitions: Sequence[int]) -> None:
        """Causes a random fault in the servers of these partitions."""
        servers = self._fleet.status()["servers"]
        pids = [one["pid"] for one in servers if one["partition"] in partitions]
        random.shuffle(pids)
        weights: dict[Callable[[list[int]], None], int] = {
            self._kill: 16,
            self._restart_in_turn: 6,
            self._limit: 4,
            self._pause: 1,
            self._stall_a_save: 1,
        }
        random.choices(list(weights), list(weights.values()))[0](pids)

    def _recover_from(self, fault: str) -> None:
        self.counts[fault] += 1
        run("status", "--ip-config", self._fleet.ip_config, "--wait=60")

    def _end(self, pid: int, how: signal.Signals) -> None:
        os.kill(pid, how)
        deadline = time.monotonic() + 60
        while Path(f"/proc/{pid}").exists():
            assert time.monotonic() < deadline, f"a server has outlived {how.name}"
            time.sleep(0.01)
        self._recover_from(how.name)

    def _kill(self, pids: list[int]) -> None:
        self._end(pids[0], signal.SIGKILL)

    def _restart_in_turn(self, pids: list[int]) -> None:
        for pid in pids:
            self._end(pid, signal.SIGTERM)

    def _pause(self, pids: list[int]) -> None:
        os.kill(pids[0], signal.SIGSTOP)
        time.sleep(random.uniform(0, 5))
        os.kill(pids[0], signal.SIGCONT)
        self._recover_from("SIGSTOP")

    def _limit(self, pids: list[int]) -> None:
        """Leaves a server few descriptors or little address space, and sends it a crowd."""
        pid = pids[0]
        mapped = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize()
        name, kind, limit = random.choice(
            [
                ("descriptors", resource.RLIMIT_NOFILE, len(os.listdir(f"/proc/{pid}/fd")) + 48),
                ("address space", resource.RLIMIT_AS, mapped + (384 << 20)),
            ]
        )
        usual = resource.prlimit(pid, kind)
        resource.prlimit(pid, kind, (limit, usual[1]))
        try:
            with ExitStack() as crowd:
                for _ in range(40):
                    client = rowfleet.connect(self._fleet.ip_config, outage_timeout=0.2)
                    crowd.enter_context(client).table("steps").push(range(3), [0, 0, 0])
        except rowfleet.ResourceExhausted:
            name += ", with refusals"
        except rowfleet.Unavailable:
            pass  # The crowd has no patience, not even for a handover.
        resource.prlimit(pid, kind, usual)
        self._recover_from(f"limit on {name}")

    def _stall_a_save(self, _: list[int]) -> None:
        """Puts a pipe where a checkpoint's manifest would be, which blocks whoever opens it."""
        pipe = self._folder / "stalled" / "manifest.json"
        pipe.parent.mkdir()
        os.mkfifo(pipe)
        try:
            self._client.save_checkpoint()
        except rowfleet.Error:
            pass
        else:
            raise AssertionError("the save did not stall")
        away = pipe.rename(self._folder / "pipe")
        with suppress(OSError):  # If nobody waits there any more.
            os.close(os.open(away, os.O_WRONLY | os.O_NONBLOCK))
        away.unlink()
        pipe.parent.rmdir()
        self._recover_from("stalled save")
