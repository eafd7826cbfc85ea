"""Saving and resuming a whole job: its tables, and all that its trainers hold.

What the trainers hold goes into a table of bytes for the time of the save. So one checkpoint of the
fleet has everything or does not exist, and the trainers need no shared disk. docs/checkpoints.md
has the format.
"""

import contextlib
import hashlib
import io
import json
import pickle
import random
import warnings
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch

from rowfleet.checkpoint import Checkpoint
from rowfleet.client import Client
from rowfleet.errors import (
    Aborted,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    ResourceExhausted,
)
from rowfleet.table import Table
from rowfleet.torch._lockstep import Lockstep
from rowfleet.torch.fleet_module import FleetModule, find_modules
from rowfleet.torch.optimizers import Optimizer

_FORMAT = 1
_ROW_BYTES = 4096
_RUN = "rowfleet.run"  # The servers prune the checkpoints of each run separately.
_TRAINED = "rowfleet.trained"
_INDEX_BYTES = "rowfleet.index_bytes"
_RANDOM = "rowfleet.random"


class _RandomStates:
    """The global generators of torch, NumPy and Python."""

    def state_dict(self) -> dict[str, Any]:
        numpy: Any = np.random.get_state(legacy=False)
        return {
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
            "numpy": json.dumps(numpy, default=np.ndarray.tolist),
            "python": random.getstate(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        torch.set_rng_state(state["torch"])
        if state["cuda"] is not None and torch.cuda.is_available():
            torch.cuda.set_rng_state(state["cuda"])
        np.random.set_state(json.loads(state["numpy"]))
        random.setstate(state["python"])


class _Job:
    """One trainer's view of what is saved."""

    def __init__(self, client: Client, state: Mapping[str, Any]) -> None:
        if Lockstep.of(client).joins:
            raise FailedPrecondition(
                "save and resume need every trainer, and in a join some may have run out of "
                "batches; call them outside it"
            )
        self.client = client
        self.parts = {name: one for name, one in state.items() if not isinstance(one, Table)}
        self.parts[_RANDOM] = _RandomStates()
        self.optimizers = [one for one in state.values() if isinstance(one, Optimizer)]
        self.modules: list[FleetModule] = [
            *find_modules(one for one in state.values() if isinstance(one, torch.nn.Module)),
            *(module for one in self.optimizers for module in one._modules.values()),
        ]
        self.tables = [one for one in state.values() if isinstance(one, Table)]
        self.tables += [module.table for module in self.modules]

    def trained_digests(self) -> list[str]:
        """Short names for the tables that are not frozen, which other jobs do not share."""
        frozen = {one.table for one in self.modules if not one._anchor.requires_grad}
        return sorted({_digest([one.name])[:8] for one in self.tables if one not in frozen})

    def together(self, action: Callable[[], Any], *, on_first_only: bool = False) -> list[Any]:
        """Returns each trainer's result, or raises on all trainers if the action fails on one."""
        result = error = None
        try:
            result = None if on_first_only and self.client.rank != 0 else action()
        except Exception as failure:
            error = failure
        outcomes = Lockstep.of(self.client).trainers.exchange([result, error and repr(error)])
        if error is not None:
            raise error
        for rank, (_, message) in enumerate(outcomes):
            if message is not None:
                raise Aborted(f"it failed on {self.client.role} {rank}: {message}")
        return [outcome for outcome, _ in outcomes]

    def settle(self) -> list[str]:
        """Waits until no trainer has a call under way, and returns the names of their tables."""

        def wait() -> list[str]:
            for optimizer in self.optimizers:
                optimizer.wait()
            for module in self.modules:  # A resumed run has no rows from before the last step.
                for early in list(module._prefetches):
                    early.drop()
            self.client.flush()
            return [table.name for table in self.tables]

        return sorted({name for names in self.together(wait) for name in names})

    @contextlib.contextmanager
    def leaving_out_rows(self) -> Iterator[None]:
        settings = {module: module.save_rows for module in self.modules}
        try:
            for module in settings:
                module.save_rows = False
            yield
        finally:
            for module, setting in settings.items():
                module.save_rows = setting


def _load(blob: bytes) -> Any:
    return torch.load(io.BytesIO(blob), map_location="cpu", weights_only=True)


def _serialize(name: str, part: Any) -> bytes:
    if isinstance(part, torch.Generator):
        value: Any = part.get_state()
    elif hasattr(part, "state_dict"):
        value = part.state_dict()
    elif isinstance(part, MutableMapping):
        value = dict(part)
    else:
        raise InvalidArgument(
            f"{name!r} is a {type(part).__name__}, which has no state_dict(); put plain values in "
            "a dict, which resume() can then update"
        )
    torch.save(value, file := io.BytesIO())
    try:
        _load(file.getvalue())
    except pickle.UnpicklingError as error:
        raise InvalidArgument(
            f"{name!r} could not be loaded without running pickled code; keep to tensors, numbers, "
            "text, lists and dicts, or see torch.serialization.add_safe_globals"
        ) from error
    return file.getvalue()


def _deserialize(blob: bytes, part: Any) -> None:
    if isinstance(part, torch.Generator):
        part.set_state(_load(blob))
    elif hasattr(part, "state_dict"):
        part.load_state_dict(_load(blob))
    else:
        part.clear()
        part.update(_load(blob))


def _rows_for(size: int) -> int:
    return -(-size // _ROW_BYTES)


def _write(table: Table, row: int, blob: bytes) -> None:
    rows = np.frombuffer(blob + bytes(-len(blob) % _ROW_BYTES), np.uint8).reshape(-1, _ROW_BYTES)
    table[row : row + len(rows)] = rows


def _read(table: Table, row: int, size: int) -> bytes:
    return bytes(table[row : row + _rows_for(size)].reshape(-1)[:size].data)


def _digest(names: list[str]) -> str:
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]


def _state_table(run: str) -> str:
    return f"rowfleet.torch.{run}"


def save(
    client: Client,
    state: Mapping[str, Any],
    step: int,
    *,
    name: str = "",
    incremental: bool = False,
) -> Checkpoint:
    """Saves the fleet's tables and everything in `state`, whole or not at all.

    Call it on every trainer, between two steps. The fleet needs a `--checkpoint-dir`. Each
    trainer's random generators are saved too, and what is the same on several trainers is stored
    once.

    Args:
        client: This trainer's connection.
        state: By names of your choice: models, optimizers, schedulers, and anything else that has a
            `state_dict`; generators of torch; dicts of plain values; and tables that are in no
            model.
        step: What `resume` will return, such as the number of steps that are done.
        name, incremental: As for `Client.save_checkpoint`.

    Raises:
        Aborted: It failed on another trainer, or one is gone. The last checkpoint is untouched.
    """
    job = _Job(client, state)
    run = _digest(job.settle())
    blobs: dict[str, bytes] = {}

    def describe() -> Any:
        with job.leaving_out_rows():
            blobs.update({key: _serialize(key, part) for key, part in job.parts.items()})
        return int(step), {k: (hashlib.sha256(b).hexdigest(), len(b)) for k, b in blobs.items()}

    steps, listings = zip(*job.together(describe), strict=True)
    if len(set(steps)) > 1:
        raise InvalidArgument(f"the trainers give different steps: {list(steps)}")
    rows, own = 0, []
    places: dict[str, tuple[int, int]] = {}  # The first row and the size, by the content's hash.
    for rank, listing in enumerate(listings):
        for key, (digest, size) in listing.items():
            if digest not in places:
                places[digest] = rows, size
                own += [(rows, blobs[key])] if rank == client.rank else []
                rows += _rows_for(size)
    trainers = [{key: places[digest] for key, (digest, _) in one.items()} for one in listings]
    index = json.dumps({"format": _FORMAT, "trainers": trainers}).encode()

    def create() -> None:
        shape = rows + _rows_for(len(index)), _ROW_BYTES
        table = client.create_table(
            _state_table(run), shape, "uint8", device="cpu", if_exists="replace"
        )
        _write(table, rows, index)

    def fill() -> None:
        table = client.table(_state_table(run))
        for row, blob in own:
            _write(table, row, blob)

    def commit() -> str:
        metadata = {"step": int(step), _RUN: run, _INDEX_BYTES: len(index)}
        metadata[_TRAINED] = " ".join(job.trained_digests()[:1000])
        try:
            return client.save_checkpoint(name, metadata=metadata, incremental=incremental).name
        finally:
            client.delete_table(_state_table(run))

    job.together(create, on_first_only=True)
    job.together(fill)
    return _find(client, job.together(commit, on_first_only=True)[0])


def _find(client: Client, name: str) -> Checkpoint:
    for checkpoint in client.checkpoints():
        if checkpoint.name == name:
            return checkpoint
    raise NotFound(f"there is no checkpoint {name!r}")


def _choose(job: _Job, tables: list[str]) -> Checkpoint | None:
    """Returns the newest checkpoint of just these tables."""
    saved = [one for one in reversed(job.client.checkpoints()) if _RUN in one.metadata]
    for checkpoint in saved:
        if checkpoint.metadata[_RUN] == _digest(tables):
            return checkpoint
    for checkpoint in saved:
        if set(checkpoint.metadata.get(_TRAINED, "").split()) & set(job.trained_digests()):
            raise FailedPrecondition(
                f"no checkpoint is of just this model's tables, but {checkpoint.name!r} is of a "
                f"model that trains some of them; pass name={checkpoint.name!r} to resume from it, "
                "or call save to start afresh"
            )
    return None


def resume(client: Client, state: Mapping[str, Any], *, name: str | None = None) -> int:
    """Brings the tables and everything in `state` back to the last `save`, and returns its step.

    Call it on every trainer, once the model and the optimizers are built. It does not matter
    whether the fleet was restarted, or only the trainers. If nothing has been saved yet, it saves
    the present state as step 0, so that a job which dies before its first save starts again from
    clean tables.

    It restores only the tables in `state`, and takes the newest checkpoint that was saved for them.
    Other jobs on the fleet are not disturbed. A trainer whose rank is new gets the state of the
    first, but keeps its own random generators.

    Args:
        client, state: As for `save`.
        name: The checkpoint to go back to, in place of the newest. The model may then have other
            tables than the one that was saved.

    Raises:
        FailedPrecondition: Another job is training one of the tables, or the model's set of tables
            has changed and there is no `name`.

    Example::

        state = {"model": model, "dense": dense, "sparse": sparse, "scheduler": scheduler}
        for step in range(rowfleet.torch.resume(client, state), steps):
            train(step)
            if (step + 1) % 1000 == 0:
                rowfleet.torch.save(client, state, step + 1)
    """
    job = _Job(client, state)
    tables = job.settle()

    def restore_state_table() -> Any:
        saved = _choose(job, tables) if name is None else _find(client, name)
        if saved is None:
            return None
        if _INDEX_BYTES not in saved.metadata:
            raise InvalidArgument(f"{saved.name!r} was not saved by rowfleet.torch.save")
        client.restore_checkpoint(saved.name, tables=[_state_table(saved.metadata[_RUN])])
        return saved.name, saved.metadata, sorted(set(tables) & set(saved.tables))

    found = job.together(restore_state_table, on_first_only=True)[0]
    if found is None:
        save(client, state, 0)
        return 0
    chosen, metadata, saved_tables = found
    if new := sorted(set(tables) - set(saved_tables)):
        warnings.warn(f"{chosen!r} lacks the tables {new}, which stay as they are", stacklevel=2)
    tables = saved_tables

    def load_parts() -> None:
        table, size = client.table(_state_table(metadata[_RUN])), int(metadata[_INDEX_BYTES])
        index = json.loads(_read(table, len(table) - _rows_for(size), size))
        if index["format"] > _FORMAT:
            raise FailedPrecondition(f"{chosen!r} is of format {index['format']}; upgrade Rowfleet")
        is_new = client.rank >= len(index["trainers"])
        places = index["trainers"][0 if is_new else client.rank]
        if differing := sorted(set(places) ^ set(job.parts)):
            raise InvalidArgument(
                f"{differing[0]!r} is in only one of the state and the checkpoint {chosen!r}, "
                f"which has {sorted(set(places) - {_RANDOM})}"
            )
        with job.leaving_out_rows():
            for key, part in job.parts.items():
                if not (is_new and isinstance(part, _RandomStates | torch.Generator)):
                    _deserialize(_read(table, *places[key]), part)

    def restore_tables() -> None:
        try:
            client.restore_checkpoint(chosen, tables=tables)
        except ResourceExhausted:  # The old and the new rows do not fit in memory together.
            for table in tables:
                client.delete_table(table)
            client.restore_checkpoint(chosen, tables=tables)

    def reopen() -> None:
        for module in job.modules:
            module._drop_gradients()
        for table in job.tables:
            table._reopen_if_replaced()

    try:
        job.together(load_parts)
    finally:
        if client.rank == 0:
            client.delete_table(_state_table(metadata[_RUN]))
    if tables:
        job.together(restore_tables, on_first_only=True)
    job.together(reopen)
    return int(metadata["step"])
