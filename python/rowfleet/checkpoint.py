"""See docs/checkpoints.md."""

from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any


@dataclass(frozen=True)
class Checkpoint:
    name: str
    number: int
    """Rises with each that is saved."""
    saved: datetime
    metadata: dict[str, str]
    tables: list[str]
    partitions: int
    """Of the fleet that saved it."""
    bytes: int
    automatic: bool
    """A timer saved it, so its tables may be newer than its metadata."""


def checkpoint_from_native(fields: tuple[Any, ...]) -> Checkpoint:
    name, number, seconds, *rest = fields
    return Checkpoint(name, number, datetime.fromtimestamp(seconds, timezone.utc), *rest)
