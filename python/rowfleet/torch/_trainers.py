"""The few collectives that the trainers of a job need, over a group that is joined on demand."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from rowfleet._arrays import Dense
from rowfleet.client import Client
from rowfleet.errors import Aborted, Error
from rowfleet.group import Group


def no_gradients(width: int) -> tuple[Dense, Dense]:
    return np.empty(0, np.int64), np.empty((0, width), np.float32)


def norm_of(values: Dense, order: float) -> float:
    return float(torch.linalg.vector_norm(torch.from_numpy(values), order)) if values.size else 0.0


class Trainers:
    def __init__(self, client: Client, name: str, timeout: float | None = None) -> None:
        self._client, self._name, self._timeout = client, name, timeout
        self._group: Group | None = None
        self._has_left = False

    def connect(self) -> None:
        if self._has_left:
            raise Aborted("this trainer has left the join")
        if self._group is None and self._client.world_size > 1:
            self._group = self._client.group(self._name, timeout=self._timeout)

    def leave(self) -> None:
        self._has_left = True
        if (group := self._group) is not None:
            with contextlib.suppress(Error):
                group.finish()

    @contextlib.contextmanager
    def _using_group(self) -> Iterator[Group]:
        self.connect()
        assert self._group is not None
        try:
            yield self._group
        except BaseException:
            self._group = None  # An error ends a group.
            raise

    def _gather(self, array: Dense) -> list[Dense]:
        """Returns every trainer's flat array, which may differ in length."""
        if self._client.world_size <= 1:
            return [array]
        with self._using_group() as group:
            sizes = group.all_gather(np.array([len(array)]))
            padded = np.pad(array, (0, sizes.max() - len(array)))
            whole = group.all_gather(padded) if len(padded) else padded
        rows = whole.reshape(len(sizes), len(padded))
        return [row[:size] for row, size in zip(rows, sizes, strict=True)]

    def exchange(self, value: Any) -> list[Any]:
        """Returns every trainer's value, which is anything that JSON can hold."""
        text = b"" if value is None else json.dumps(value).encode()
        texts = self._gather(np.frombuffer(text, np.uint8))
        return [json.loads(one.tobytes()) if len(one) else None for one in texts]

    def any(self, flag: bool) -> bool:
        with self._using_group() as group:
            return bool(group.all_reduce(np.array([flag], np.int32), "max")[0])

    def norm_of_sum(self, gradients: Sequence[tuple[Dense, Dense]], order: float) -> float:
        """The norm of all trainers' gradients, added up. No table's ids may repeat."""
        # Only the rows that several trainers have need to travel.
        counts = np.array([len(ids) for ids, _ in gradients])
        lists = self._gather(np.concatenate([counts, *(ids for ids, _ in gradients)]))
        by_trainer = [np.split(one[len(counts) :], one[: len(counts)].cumsum()) for one in lists]
        own_norms, sums = [], []
        for table, (ids, rows) in enumerate(gradients):
            everyones = np.concatenate([one[table] for one in by_trainer])
            distinct, repeats = np.unique(everyones, return_counts=True)
            shared = distinct[repeats > 1]
            is_shared = np.isin(ids, shared)
            sums.append(np.zeros((len(shared), rows.shape[1])))
            sums[-1][np.searchsorted(shared, ids[is_shared])] = rows[is_shared]
            own_norms.append(norm_of(rows[~is_shared], order))
        norms = np.zeros(self._client.world_size)
        norms[self._client.rank] = norm_of(np.array(own_norms), order)
        with self._using_group() as group:
            return norm_of(group.all_reduce(np.concatenate([norms, *map(np.ravel, sums)])), order)
