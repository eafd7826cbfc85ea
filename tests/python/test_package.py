"""Rules for the package's source as a whole."""

import ast
import graphlib
from pathlib import Path

import rowfleet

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
