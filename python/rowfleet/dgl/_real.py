"""Passes the names that `rowfleet.dgl` does not define on to DGL, if that is installed."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OWN = ("distributed", "_real", "_graphs", "_samplers")


@cache
def is_installed() -> bool:
    return importlib.util.find_spec("dgl") is not None


def attribute(own_module: str, name: str) -> Any:
    """Returns `name` from DGL's module that has the place of `own_module`."""
    if name.startswith("__") and name != "__version__":
        raise AttributeError(name)
    if not is_installed():
        raise AttributeError(f"{own_module}.{name} comes from DGL, which is not installed")
    module = importlib.import_module(own_module.removeprefix("rowfleet."))
    if not hasattr(module, name) and importlib.util.find_spec(f"{module.__name__}.{name}"):
        return importlib.import_module(f"{module.__name__}.{name}")
    return getattr(module, name)


class _Aliases(MetaPathFinder, Loader):
    """Makes `import rowfleet.dgl.nn.pytorch` give DGL's own module, and not a second copy of it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        rest = name.removeprefix("rowfleet.dgl.")
        if rest in (name, "dataloading") or rest.split(".")[0] in _OWN:
            return None
        if not is_installed():
            raise ModuleNotFoundError(f"{name} comes from DGL, which is not installed", name=name)
        return ModuleSpec(name, self) if importlib.util.find_spec(f"dgl.{rest}") else None

    def exec_module(self, module: ModuleType) -> None:
        real = importlib.import_module(module.__name__.removeprefix("rowfleet."))
        sys.modules[module.__name__] = real


sys.meta_path.insert(0, _Aliases())
