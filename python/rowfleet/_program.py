"""Runs the `rowfleet` program that is bundled with the package."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rowfleet.errors import Error, InvalidArgument

StrPath = str | os.PathLike[str]

PROGRAM = str(Path(__file__).parent / "bin" / "rowfleet")


def flags(**values: Any) -> list[str]:
    """Turns `max_memory="1G"` into `--max-memory=1G`, and so on.

    None and False are left out, True gives a bare flag, and a list repeats its flag. So does a
    dict, with each `KEY=VALUE`.
    """
    arguments = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        items = value if isinstance(value, list) else [value]
        if isinstance(value, Mapping):
            items = [f"{key}={one}" if key else one for key, one in value.items()]
        for item in items:
            if item is not None and item is not False:
                arguments += (
                    [flag] if item is True else [f"{flag}={item}"] if item != "" else [flag, ""]
                )
    return arguments


def first_error(log: str) -> str:
    """Returns the first error message in the program's output, or all of it if it has none."""
    errors = [line for line in log.splitlines() if line.startswith("rowfleet: ")]
    return errors[0].removeprefix("rowfleet: ") if errors else log.strip()


def run(arguments: list[str], failure: type[Error] = InvalidArgument) -> Any:
    """Runs the program, and returns the JSON that it prints or raises `failure`."""
    ended = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, errors="replace")
    if ended.returncode < 0:
        raise Error(f"rowfleet {arguments[0]} was killed by signal {-ended.returncode}")
    if ended.returncode != 0:
        raise failure(first_error(ended.stderr))
    return json.loads(ended.stdout)
