"""Planning communication over a network whose links differ in speed. See docs/planning.md.

A `network` argument gives the delay and the bandwidth between each two devices. It is the path of a
JSON or YAML file, or a dict with the same content, such as `probe` returns. Its matrices "delay_ms"
and "bandwidth_gbps" may be arrays.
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
    """Yields a path as it is, and anything else as the path of a temporary JSON file."""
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
    """Returns how many elements of an all-reduce each peer should reduce, to finish soonest.

    Args:
        size: The number of elements, which the parts add up to.
        bandwidths: Each peer's link speed, in any one unit. None means unknown, and is taken as the
            mean of the others. A peer with 0 cannot accept connections, and gets no part.
        network: A network to take the speeds from, in place of `bandwidths`.
        min_size: A peer gets nothing rather than fewer elements than this, unless all would.

    Example:
        >>> rowfleet.plan.balance(100, [1, 1, 0])
        [50, 50, 0]
    """
    if (bandwidths is None) == (network is None):
        raise InvalidArgument("give either bandwidths or a network")
    if bandwidths is not None:
        known = [None if bandwidth is None else float(bandwidth) for bandwidth in bandwidths]
        return _core.balance(int(size), known, int(min_size))[0]
    with _as_file(network) as path:
        flags = _program.flags(size=size, min_size=min_size, network=path)
        return list(_program.run(["plan", "balance", *flags, "--json"])["parts"])


def _resplit(arrays: Sequence[Array], sizes: Sequence[int]) -> list[Array]:
    """Treats the arrays as one flat sequence, and cuts that into pieces of the given sizes."""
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
    """Flattens the tensors into one sequence, and cuts it into 1-D parts of the given sizes.

    The tensors must share a dtype, and the sizes, such as those from `balance`, must add up to
    their number of elements. A part that lies within one contiguous tensor is a view of it.
    """
    return _resplit(tensors, sizes)


def restore_from_parts(parts: Sequence[Array], shapes: Sequence[Sequence[int]]) -> list[Array]:
    """Undoes `split_into_parts`, and returns tensors of the given shapes.

    A tensor that lies within one part is a view of it.
    """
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
    """Assigns devices to the stages of a pipeline-parallel model, to minimize communication time.

    Args:
        network: The devices and the links between them.
        stages: The number of pipeline stages.
        gradient_gb: The size in GB of one stage's gradients, which its replicas average.
        activation_gb: The size in GB of the activations that pass from a stage to the next.
        replicas: The number of devices for each stage. By default it is as many as fit.
        method: "search", the default, or "random" to try only random layouts.
        evaluate: A layout of your own, as each stage's list of devices, to compute the cost of
            instead of searching.
        seed: Without a `time_budget`, the same seed gives the same plan.
        time_budget: Seconds to search for, in place of a fixed amount of work.
        samples: The number of random layouts to compare the plan with.
        svg: A file to draw the plan in.

    Returns:
        The report of `rowfleet plan placement --json`. Its "stages" lists each stage's devices in
            pipeline order, and its "cost" is in seconds.
    """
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
    """Measures the links between a running fleet's machines, and returns them as a network.

    It fills the links while it runs, so it slows any training on them.

    Args:
        ip_config: The file that lists the fleet's servers.
        seconds: How long to measure each link (0.5). Slow links need longer.
        pairs_at_once: The most pairs of machines to measure at a time. Pass 1 if they share a wire.
        token_file: A file with the fleet's token.
        tls: The certificates for an encrypted fleet.

    Raises:
        Unavailable: The measurement failed. The message says why.
    """
    flags = _program.flags(
        ip_config=ip_config,
        seconds=seconds,
        pairs_at_once=pairs_at_once,
        token_file=token_file,
        **as_options(tls),
    )
    return dict(_program.run(["probe", *flags], Unavailable))
