"""Fitting work to an uneven network. See docs/planning.md.

A network is a file's path, or a dict with what a file would hold. Its matrices may be arrays.
"""

import bisect
import contextlib
import itertools
import json
import math
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from rowfleet import _core, _program
from rowfleet._arrays import Array, is_tensor
from rowfleet._program import StrPath
from rowfleet.errors import InvalidArgument, Unavailable
from rowfleet.tls import Tls, as_options

Network = StrPath | Mapping[str, Any]


@contextlib.contextmanager
def _as_file(content: Any) -> Iterator[str]:
    if isinstance(content, str | os.PathLike):
        yield os.fspath(content)
        return
    with tempfile.NamedTemporaryFile("w", prefix="rowfleet-", suffix=".json") as file:
        json.dump(content, file, default=lambda array: array.tolist())
        file.flush()
        yield file.name


def balance(
    size: int,
    bandwidths: Sequence[float | None] | None = None,
    *,
    network: Network | None = None,
    min_size: int = 0,
) -> list[int]:
    """Each peer's part of an all-reduce. A bandwidth of None is unknown, and 0 cannot listen."""
    if (bandwidths is None) == (network is None):
        raise InvalidArgument("give either bandwidths or a network")
    if bandwidths is not None:
        known = [None if bandwidth is None else float(bandwidth) for bandwidth in bandwidths]
        return _core.balance(int(size), known, int(min_size))[0]
    with _as_file(network) as path:
        flags = _program.flags(size=size, min_size=min_size, network=path)
        return list(_program.run(["plan", "balance", *flags, "--json"])["parts"])


def _resplit(arrays: Sequence[Array], sizes: Sequence[int]) -> list[Array]:
    flat = [array.reshape(-1) for array in arrays] or [np.empty(0)]
    if len({array.dtype for array in flat}) > 1:
        raise InvalidArgument("the tensors have different dtypes")
    starts = [0, *itertools.accumulate(map(len, flat))]
    if min(sizes, default=0) < 0 or sum(sizes) != starts[-1]:
        raise InvalidArgument(
            f"there are {starts[-1]} elements, which the sizes {list(sizes)} do not cut"
        )
    join = sys.modules["torch"].cat if is_tensor(flat[0]) else np.concatenate
    cuts = []
    for first, end in itertools.pairwise([0, *itertools.accumulate(sizes)]):
        indices = range(bisect.bisect_right(starts, first) - 1, bisect.bisect_left(starts, end))
        pieces = [flat[i][max(first - starts[i], 0) : end - starts[i]] for i in indices]
        pieces = [piece for piece in pieces if len(piece) > 0] or [flat[0][:0]]
        cuts.append(pieces[0] if len(pieces) == 1 else join(pieces))
    return cuts


def split_into_parts(tensors: Sequence[Array], sizes: Sequence[int]) -> list[Array]:
    """Consecutive flat parts of the tensors. One that lies in a single dense tensor is a view."""
    return _resplit(tensors, sizes)


def restore_from_parts(parts: Sequence[Array], shapes: Sequence[Sequence[int]]) -> list[Array]:
    """The inverse. A tensor that lies in a single part is a view."""
    cuts = _resplit(parts, [math.prod(shape) for shape in shapes])
    return [cut.reshape(tuple(shape)) for cut, shape in zip(cuts, shapes, strict=True)]


def placement(
    network: Network,
    stages: int | None = None,
    *,
    gradient_gb: float,
    activation_gb: float,
    replicas: int | None = None,
    method: Literal["search", "random"] | None = None,
    evaluate: Sequence[Sequence[int]] | None = None,
    seed: int = 0,
    time_budget: float | None = None,
    samples: int | None = None,
    svg: StrPath | None = None,
) -> dict[str, Any]:
    """What `rowfleet plan placement --json` prints. `evaluate` is a layout to price."""
    with _as_file(network) as path, _as_file(evaluate) as layout:
        flags = _program.flags(
            network=path,
            stages=stages,
            gradient_gb=gradient_gb,
            activation_gb=activation_gb,
            replicas=replicas,
            method=method,
            evaluate=None if evaluate is None else layout,
            seed=seed,
            time_budget=time_budget,
            samples=samples,
            svg=svg,
        )
        return dict(_program.run(["plan", "placement", *flags, "--json"]))


def probe(
    ip_config: StrPath,
    *,
    seconds: float | None = None,
    pairs_at_once: int | None = None,
    token_file: StrPath | None = None,
    tls: Tls | None = None,
) -> dict[str, Any]:
    """The network of a running fleet's machines."""
    flags = _program.flags(
        ip_config=ip_config,
        seconds=seconds,
        pairs_at_once=pairs_at_once,
        token_file=token_file,
        **as_options(tls),
    )
    return dict(_program.run(["probe", *flags], Unavailable))
