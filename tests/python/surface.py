"""Lists what programs can rely on in the installed release, and finds what a later one has lost.

A listing maps each name to a list of words about it. tests/data/released has the last release's.
"""

import importlib
import inspect
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import rowfleet
from support import PATIENCE, ROOT, ip_config

SAMPLES = ROOT / "tests/data/released"
PACKAGES = ("rowfleet", "rowfleet.dgl", "rowfleet.pyg", "rowfleet.torch")
PROGRAM = Path(rowfleet.__file__).parent / "bin/rowfleet"


def run(*arguments):
    return subprocess.check_output([PROGRAM, *map(str, arguments)], text=True, timeout=PATIENCE)


def lost_words(old, new):
    """Returns the names of `old` that `new` lacks, and the words that it lacks for the others."""
    return [name for name in old if name not in new] + [
        f"{name}: {word}"
        for name in old
        if name in new
        for word in old[name]
        if word not in new[name]
    ]


def flags(*command):
    """Each command and flag, with what --help says of its value, default and variable."""
    text = run(*command, "--help")
    name = " ".join(["rowfleet", *command])
    listing = {name: []}
    for spellings, rest in re.findall(r"^ {2,4}(-\S+)((?: \S+)*)", text, re.MULTILINE):
        has_value = re.match(r" (?!Excludes:|Needs:|[A-Z][a-z])", rest)
        words = ["takes a value" if has_value else "takes no value"]
        words += [f"default {value}" for value in re.findall(r"=(?!VALUE|\])(\S+)", rest)]
        words += [f"variable {variable}" for variable in re.findall(r"\(Env:(\w+)\)", rest)]
        words += ["repeats"] * (" ..." in rest) + ["optional"] * ("REQUIRED" not in rest)
        listing |= {f"{name} {flag}": words for flag in spellings.split(",") if flag[1] == "-"}
    for inner in re.findall(r"^  (\w\S*)", text.partition("\nSubcommands:")[2], re.MULTILINE):
        listing |= flags(*command, inner)
    return listing


def _json_paths(value, path):
    yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _json_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _json_paths(inner, f"{path}[]")


def reports(folder):
    """Each metric with its type and labels, and each key of `status --json`, of a used fleet."""
    with ip_config(folder, ports=2) as reserved:
        port = int(Path(reserved).read_text().split()[1])
        with (
            rowfleet.LocalFleet(partitions=1, copies=2, metrics_port=port) as fleet,
            rowfleet.connect(fleet.ip_config, same_host=False) as client,
        ):
            table = client.create_table("t", (2,))
            table.push([0], [1])
            table.pull([0])
            client.barrier()
            listing = {path: [] for path in _json_paths(fleet.status(), "status")}
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            text = ""
            for server in range(2):
                url = f"http://127.0.0.1:{port + server}/metrics"
                with direct.open(url, timeout=PATIENCE) as page:
                    text += page.read().decode()
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", text, re.MULTILINE):
        series = re.findall(rf"^{name}(?:_bucket)?\{{(.*)\}}", text, re.MULTILINE)
        listing[name] = [kind, *sorted(set(re.findall(r'(\w+)="', ",".join(series))))]
    return listing


def configured_tables(folder):
    """The tables of a fleet that starts from the sample fleet.yaml, each with its rows."""
    shutil.copy(SAMPLES / "fleet.yaml", folder)
    shutil.copy(ROOT / "tests/data/checkpoint_1/table-0.part-1.safetensors", folder)
    with (
        rowfleet.LocalFleet(partitions=2, config=folder / "fleet.yaml") as fleet,
        rowfleet.connect(fleet.ip_config) as client,
    ):
        listing = {}
        for spec in client.tables():
            table = client.table(spec.name)
            ids = list(range(len(table)))
            words = [f"partitions {table.policy.locate(ids)[0].tolist()}"]
            words.append(f"starts as {table.read(ids).tolist()}")
            table.push(ids * 2, table.read(ids * 2) + 1)
            listing[spec.name] = [*words, f"after a push {table.pull(ids).tolist()}"]
        return listing


def parameters(function):
    """Each way to pass an argument, such as "1: ids", "ids=" or "*", and each default."""
    words = []
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        name = parameter.name
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            words.append("*" if parameter.kind is parameter.VAR_POSITIONAL else "**")
            continue
        if name in ("self", "cls"):
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            words.append(f"{place}: {name}")
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            words.append(f"{name}=")
        if parameter.default is parameter.empty:
            words.append(f"needs {name}")
        else:
            words.append(f"{name} is " + re.sub(r" at 0x\w+", "", repr(parameter.default)))
    return words


def broken_calls(old, new):
    """As lost_words, but an argument may gain a default, and a new one must have a default."""

    def needed(listing):
        return {name: [w for w in listing[name] if w.startswith("needs ")] for name in both}

    both = [name for name in old if name in new]
    offered = {
        name: [w for w in words if not w.startswith("needs ")] for name, words in old.items()
    }
    return lost_words(offered, new) + lost_words(needed(new), needed(old))


def _is_ours(value):
    return getattr(value, "__module__", "").startswith("rowfleet")


def _members(kind):
    """A class's public methods, properties and fields, and what its methods assign to `self`."""
    names = set()
    for base in filter(_is_ours, kind.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        names |= set(re.findall(r"\bself\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(base)))
    protocols = {"__array__", "__enter__", "__getitem__", "__iter__", "__len__", "__setitem__"}
    return sorted(name for name in names if not name.startswith("_") or name in protocols)


def _names_in(path, value):
    if inspect.ismodule(value):
        yield path, []
        own = [k for k, v in vars(value).items() if getattr(v, "__module__", "") == value.__name__]
        for name in getattr(value, "__all__", [name for name in own if not name.startswith("_")]):
            yield from _names_in(f"{path}.{name}", getattr(value, name))
    elif inspect.isclass(value):
        bases = [f"base {base.__name__}" for base in value.__mro__[1:-1] if base.__name__[0] != "_"]
        init = value.__init__
        # A constructor that takes a native object, as Table's does, is not for users.
        is_public = _is_ours(init) and "_core." not in str(inspect.signature(init))
        yield path, bases + (parameters(init) if is_public else [])
        for name in _members(value):
            member = getattr(value, name, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield f"{path}.{name}", parameters(member) if is_method else ["attribute"]
    else:
        yield path, parameters(value) if inspect.isfunction(value) else []


def python_names():
    """All that the packages' `__all__` lead to."""
    return {
        path: words
        for package in PACKAGES
        for path, words in _names_in(package, importlib.import_module(package))
    }
