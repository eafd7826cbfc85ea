"""Running the `rowfleet` program that the package carries."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from rowfleet.errors import Error, InvalidArgument

StrPath = str | os.PathLike[str]

PROGRAM = str(Path(__file__).parent / "bin" / "rowfleet")


def flags(**values: Any) -> list[str]:
    """As in `--max-memory=1G`. None and False are left out, and a list repeats its flag."""
    arguments = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                arguments += (
                    [flag] if item is True else [f"{flag}={item}"] if item != "" else [flag, ""]
                )
    return arguments


def first_error(log: str) -> str:
    """The first error in what the program wrote, or else all of it."""
    errors = [line for line in log.splitlines() if line.startswith("rowfleet: ")]
    return errors[0].removeprefix("rowfleet: ") if errors else log.strip()


def run(arguments: list[str], failure: type[Error] = InvalidArgument) -> Any:
    """Gives the JSON that it prints. Ctrl-C ends it."""
    ended = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, errors="replace")
    if ended.returncode < 0:
        raise Error(f"rowfleet {arguments[0]} was killed by signal {-ended.returncode}")
    if ended.returncode != 0:
        raise failure(first_error(ended.stderr))
    return json.loads(ended.stdout)
