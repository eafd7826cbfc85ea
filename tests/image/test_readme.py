"""The README's commands, as a new user types them on a bare Debian."""

import re
import subprocess

from containers.docker import BASE_IMAGE, LONGEST_BUILD

from support import ROOT

README = (ROOT / "README.md").read_text()


def test_a_new_user_can_follow_it(docker, tmp_path):
    files = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    subprocess.run(["cp", "--parents", *files, tmp_path], cwd=ROOT, check=True)
    install, demos, fleet = re.findall(r"^```sh\n(.*?)^```", README, re.M | re.S)
    (sample,) = re.findall(r"^```python\n(.*?)^```", README, re.M | re.S)
    (tmp_path / "sample.py").write_text(f"{sample}assert (rows < 0).all()\n")
    # The tests are left out, as CI runs them on a new machine each time.
    script = demos.replace("scripts/test\n", "") + f"{install}{fleet}.venv/bin/python sample.py"
    flags = "--rm", "--network=host", f"--volume={tmp_path}:/src", "--workdir=/src"
    docker("run", *flags, BASE_IMAGE, "sh", "-ec", script, timeout=LONGEST_BUILD)
