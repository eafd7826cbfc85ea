"""The description of a saved checkpoint. See docs/checkpoints.md."""

from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any


@dataclass(frozen=True)
class Checkpoint:
    """Describes a checkpoint of a fleet's tables. `Client.save_checkpoint` makes one.

    Attributes:
        name: What to pass to `Client.restore_checkpoint`.
        number: Rises with each checkpoint that is saved.
        saved: When it was saved, in UTC.
        metadata: The values that it was saved with, as text.
        tables: The names of its tables.
        partitions: The number of partitions of the fleet that saved it.
        bytes: Its size, without its parent's.
        automatic: Whether the fleet saved it by itself. It then has no metadata.
        parent: The name of the checkpoint that an incremental one builds on, and else None.
    """

    name: str
    number: int
    saved: datetime
    metadata: dict[str, str]
    tables: list[str]
    partitions: int
    bytes: int
    automatic: bool
    parent: str | None = None


class _NoMetadata(dict[str, str]):
    """The metadata of an automatic checkpoint, which explains why a key is missing."""

    def __missing__(self, key: str) -> str:
        raise KeyError(
            f"the checkpoint has no {key!r}, because the fleet saved it by itself at some moment "
            "of training; restore 'latest:manual' for the last one that a client saved"
        )


def checkpoint_from_native(fields: tuple[Any, ...]) -> Checkpoint:
    """Makes a `Checkpoint` from the tuple that the native module returns."""
    name, number, seconds, metadata, tables, partitions, size, automatic, parent = fields
    saved = datetime.fromtimestamp(seconds, timezone.utc)
    if automatic:
        metadata = _NoMetadata()
    return Checkpoint(
        name, number, saved, metadata, tables, partitions, size, automatic, parent or None
    )
