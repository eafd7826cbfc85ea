"""Rules for the package's source as a whole."""

import ast
import doctest
import graphlib
from pathlib import Path

import pytest
import torch

import rowfleet
import rowfleet.torch

PACKAGE = Path(rowfleet.__file__).parent


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {module_name(path): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def imports_of(tree):
    """The package's modules that it imports anywhere, even in a function or for type checking."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "the package's imports are absolute"
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield name if name in MODULES or name == "rowfleet._core" else node.module


def test_imports_go_one_way():
    graph = {name: set(imports_of(tree)) & set(MODULES) for name, tree in MODULES.items()}
    assert "rowfleet.table" in graph["rowfleet.client"]
    graphlib.TopologicalSorter(graph).prepare()  # It raises a CycleError that names the modules.


def public_definitions(name, node):
    """Yields a module or class, and the public classes, functions and properties within it."""
    yield name, ast.get_docstring(node)
    if isinstance(node, ast.Module | ast.ClassDef):
        for child in node.body:
            is_definition = isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
            if is_definition and not child.name.startswith("_"):
                yield from public_definitions(f"{name}.{child.name}", child)


# From the source, where neither an inherited docstring nor a dataclass's generated one counts.
DOCSTRINGS = [
    definition
    for name, tree in sorted(MODULES.items())
    if "._" not in name
    for definition in public_definitions(name, tree)
]
EXAMPLES = {name: text for name, text in DOCSTRINGS if text and ">>>" in text}


def test_everything_public_has_a_docstring():
    assert "rowfleet.dgl.distributed.kvstore.KVClient.pull" in dict(DOCSTRINGS)
    assert [name for name, text in DOCSTRINGS if not text] == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_in_a_docstring_gives_what_it_shows(client, name):
    names = {"client": client, "rowfleet": rowfleet, "torch": torch}
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name], names, name, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
