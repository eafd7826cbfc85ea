"""The README's commands, as a new user types them on a bare Debian."""

import os
import re

from builder import copy, shared_ccache

from support import ROOT

README = (ROOT / "README.md").read_text()


def test_a_new_user_can_follow_it(builder):
    machine = builder.copy_of(builder.base, "newcomer")
    machine.workdir = "/src"
    copy(ROOT, machine.path("."))
    install, demos, fleet = re.findall(r"^```sh\n(.*?)^```", README, re.M | re.S)
    # The tests are left out, as CI runs them on a new machine each time.
    machine.run("set -e\n" + demos.replace("scripts/test\n", ""), *shared_ccache())

    (sample,) = re.findall(r"^```python\n(.*?)^```", README, re.M | re.S)
    machine.path("sample.py").write_text(f"{sample}assert (rows < 0).all()\n")
    trust = []
    if "PIP_CERT" in os.environ:
        trust = [
            "--ro-bind",
            os.environ["PIP_CERT"],
            "/pip.pem",
            "--setenv",
            "PIP_CERT",
            "/pip.pem",
        ]
    machine.run(f"set -e\n{install}", *shared_ccache(), *trust)
    machine.run(f"set -e\n{fleet}\n.venv/bin/python sample.py", "--unshare-net")
