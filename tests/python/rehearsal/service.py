"""What an engine keeps about one service: its output, its health, and whether to restart it."""

import fcntl
import os
import subprocess
import time

RESTART_DELAY = 0.1  # Docker's first.
CHECK_INTERVAL = 0.1  # In place of the file's, which is seconds.
KNOWN_KEYS = {
    *("command", "environment", "working_dir", "hostname", "image", "read_only", "restart"),
    *("volumes", "configs", "networks", "network_mode", "depends_on", "healthcheck"),
    *("init", "cap_drop", "security_opt"),  # Every container has these.
    *("build", "pull_policy", "stop_grace_period", "ports"),  # These have no part in a rehearsal.
}


class Service:
    def __init__(self, model, log):
        unknown = {key for key, value in model.items() if value is not None} - KNOWN_KEYS
        assert not unknown, f"the rehearsal would ignore {unknown}"
        self.model, self.log = model, log
        self.container = self.exit_code = self._process = self._check = self._pipe = None
        self.wanted = self.healthy = self.attached = False
        self.output = ""  # If it is attached.
        self.restarts = 0
        self._next_start = self._next_check = 0
        log.touch()

    def meets(self, condition):
        states = {
            "service_started": self.container is not None,
            "service_healthy": self.healthy,
            "service_completed_successfully": self.exit_code == 0,
        }
        return states[condition]

    def is_due(self):
        return self.wanted and not self.container and time.monotonic() >= self._next_start

    def start(self):
        self.exit_code = None
        with self.log.open("a") as log, self._open_output() as output:
            self._process = self.container.spawn(self.model["command"], stdout=output, stderr=log)

    def _open_output(self):
        if not self.attached:
            return self.log.open("a")
        # The pipe holds one write, so that the program cannot run ahead of the test that reads it.
        self._pipe, writer = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1)
        os.set_blocking(self._pipe, False)
        return open(writer, "w")

    def poll(self):
        if not self.container:
            return
        if self._process.poll() is not None:
            self.stop()
            self._consider_restart()
            return
        self._read()
        if "healthcheck" in self.model and not self.healthy:
            self._poll_health()

    def _read(self):
        try:
            if self._pipe is not None:
                self.output += os.read(self._pipe, 1 << 16).decode()
        except BlockingIOError:
            pass

    def _poll_health(self):
        if not self._check and time.monotonic() >= self._next_check:
            form, *command = self.model["healthcheck"]["test"]
            assert form == "CMD"
            quiet = subprocess.DEVNULL
            self._check = self.container.spawn(command, stdout=quiet, stderr=quiet)
        elif self._check and self._check.poll() is not None:
            self.healthy, self._check = self._check.returncode == 0, None
            self._next_check = time.monotonic() + CHECK_INTERVAL

    def _consider_restart(self):
        policy, _, limit = self.model.get("restart", "no").partition(":")
        retry = policy == "on-failure" and self.exit_code != 0 and self.restarts < int(limit)
        self.wanted = retry or policy in ("always", "unless-stopped")
        self.restarts += self.wanted
        self._next_start = time.monotonic() + RESTART_DELAY

    def crash(self):
        self.container.kill()
        self._process.wait()
        self.poll()

    def stop(self):
        self.wanted = self.healthy = False
        if not self.container:
            return
        self.container.kill()
        if self._process:
            self.exit_code = self._process.wait()
        if self._check:
            self._check.wait()
        if self._pipe is not None:
            self._read()
            os.close(self._pipe)
        self.container = self._process = self._check = self._pipe = None
