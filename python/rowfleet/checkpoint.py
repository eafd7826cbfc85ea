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
        bytes: Its size.
        automatic: Whether the servers' timer saved it. It then has the metadata that was last saved
            or restored, which may be older than its tables.
    """

    name: str
    number: int
    saved: datetime
    metadata: dict[str, str]
    tables: list[str]
    partitions: int
    bytes: int
    automatic: bool


def checkpoint_from_native(fields: tuple[Any, ...]) -> Checkpoint:
    """Makes a `Checkpoint` from the tuple that the native module returns."""
    name, number, seconds, *rest = fields
    return Checkpoint(name, number, datetime.fromtimestamp(seconds, timezone.utc), *rest)
