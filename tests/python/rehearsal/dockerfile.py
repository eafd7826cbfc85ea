"""Reads as much of a Dockerfile's syntax as deploy/Dockerfile uses."""

import re
from dataclasses import dataclass, field
from string import Template


@dataclass
class Step:
    verb: str
    flags: dict
    text: str


@dataclass
class Stage:
    base: str
    steps: list = field(default_factory=list)


def read_stages(path):
    """By name, with the arguments at their defaults. The last stage is "final"."""
    arguments, stages = {}, {}
    for line in path.read_text().replace("\\\n", "").splitlines():
        if not line or line.startswith("#"):
            continue
        verb, flags, text = re.fullmatch(r"(\w+) ((?:--\S+ +)*)(.*)", line).groups()
        if verb == "ARG" and not stages:
            arguments.update([text.split("=", 1)])
        elif verb == "FROM":
            base, _, name = Template(text).substitute(arguments).partition(" AS ")
            stage = stages[name or "final"] = Stage(base)
        else:
            stage.steps.append(Step(verb, dict(re.findall(r"--(\w+)=(\S+)", flags)), text))
    return stages
