"""Runs the benchmarks of docs/performance.md, and writes their output into the page.

Each block of figures on the page follows a comment that names it, as in `<!-- figures: tls -->`.
The page is written only if every benchmark succeeds, so its figures are always of one run.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/performance.md"
ROWFLEET = ROOT / "build/release/bin/rowfleet"
BLOCK = re.compile(r"(<!-- figures: ([\w-]+) -->\n```text\n).*?(```\n)", re.DOTALL)


def run(*command: str | Path, **variables: str) -> str:
    environment = os.environ | {"ROWFLEET_LOG": "error"} | variables
    return subprocess.check_output(command, env=environment, text=True)


def script(name: str, *arguments: str | Path) -> str:
    return run(sys.executable, "-B", ROOT / "bench" / name, *arguments)


def machine() -> str:
    cpu = dict(re.findall(r"^(.+?): +(.*)$", run("lscpu", LC_ALL="C"), re.MULTILINE))
    vectors = [name for name in ("avx2", "avx512f", "sve") if name in cpu["Flags"].split()]
    kind = "virtual machine" if "Hypervisor vendor" in cpu else "machine"
    system = re.findall(r'^PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text(), re.MULTILINE)
    return (
        f"A {kind} with {len(os.sched_getaffinity(0))} cores: {cpu['Model name']}"
        f" ({', '.join(vectors)})\n"
        f"{system[0]}, gRPC {run('pkg-config', '--modversion', 'grpc++')}"
    )


def with_tls() -> str:
    with tempfile.TemporaryDirectory() as folder:
        certificate, key = f"{folder}/cert.pem", f"{folder}/key.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=bench"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        run("openssl", *request.split(), *names, "-out", certificate, "-keyout", key)
        files = {"CA": certificate, "CERT": certificate, "KEY": key}
        return run(ROWFLEET, "bench", **{f"ROWFLEET_TLS_{k}": v for k, v in files.items()})


BENCHMARKS: dict[str, Callable[[], str]] = {
    "machine": machine,
    "calls": lambda: run(ROWFLEET, "bench"),
    "growth": lambda: script("scaling.py"),
    "keyed": lambda: script("keyed.py"),
    "collection": lambda: script("collection.py"),
    "sampling": lambda: script("sampling.py"),
    "backups": lambda: run(ROWFLEET, "bench", "--backups", "--seconds=1"),
    "crowd": lambda: run(ROWFLEET, "bench", "--clients=1000"),
    "apply": lambda: run(ROWFLEET.with_name("apply_bench")),
    "tls": with_tls,
    "kernels": lambda: run(ROWFLEET.with_name("kernel_bench")),
    "python": lambda: script("python_overhead.py"),
    "all-reduce": lambda: script("all_reduce.py"),
    "uneven-links": lambda: script("uneven_links.py"),
    "checkpoints": lambda: script("checkpoint.py"),
    "partition": lambda: script("planning.py", ROWFLEET, "partition"),
    "stream": lambda: script("planning.py", ROWFLEET, "stream"),
    "placement": lambda: script("planning.py", ROWFLEET, "placement"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blocks", nargs="*", help=f"only these, of: {', '.join(BENCHMARKS)}")
    wanted = parser.parse_args().blocks or list(BENCHMARKS)
    if unknown := set(wanted) - set(BENCHMARKS):
        parser.error(f"there is no block {', '.join(sorted(unknown))}")
    if os.geteuid() != 0:
        parser.error("run it as root, as one benchmark makes network namespaces")
    figures = {}
    for name in wanted:
        print(f"== {name}", flush=True)
        figures[name] = BENCHMARKS[name]().strip("\n") + "\n"
        print(figures[name], flush=True)
    page = PAGE.read_text()
    PAGE.write_text(
        BLOCK.sub(lambda b: b[1] + figures[b[2]] + b[3] if b[2] in figures else b[0], page)
    )


if __name__ == "__main__":
    main()
