"""Averaging among trainers that come and go. See docs/collectives.md."""

from dataclasses import dataclass

from rowfleet import _core
from rowfleet._tensor_list import TensorList, Tensors
from rowfleet.errors import InvalidArgument
from rowfleet.futures import milliseconds


@dataclass(frozen=True)
class Averaged:
    @dataclass(frozen=True)
    class Member:
        label: str
        weight: float
        bandwidth: float
        """In Gbit/s, as the work was shared by. 0 if it was unknown."""
        payload: bytes

    group_id: int
    members: list[Member]
    """In the same order for all."""
    position: int
    """The caller's among them."""
    rounds: int
    """How many are behind the mean, with this one."""


class Averager:
    """One trainer's place among all those that use the same key. `Client.averager` makes one.

    It makes one call at a time. After an error the tensors are as they were, and it may be called
    again at once.
    """

    def __init__(self, native: _core.Averager) -> None:
        self._native = native

    def average(
        self, tensors: Tensors, *, weight: float = 1, payload: bytes = b"", timeout: float = 120
    ) -> Averaged:
        """Finds a group, and replaces the tensors, which are floating point, by its weighted mean.

        A helper of weight 0 gets the mean and adds nothing to it. `timeout` is for finding a group,
        and again for its round.
        """
        if not isinstance(payload, bytes | bytearray | memoryview):
            raise InvalidArgument(f"the payload is a {type(payload).__name__}, and must be bytes")
        listed = TensorList(tensors, written=True)
        group_id, members, position, rounds = self._native.average(
            listed.native, float(weight), bytes(payload), milliseconds(timeout)
        )
        listed.write_back()
        return Averaged(group_id, [Averaged.Member(*one) for one in members], position, rounds)

    def fetch(self, tensors: Tensors, *, wait: float = 3) -> int:
        """Replaces the tensors by another trainer's last mean, and gives the rounds behind that.

        NotFound if nobody offers one within `wait`.
        """
        listed = TensorList(tensors, written=True)
        rounds = self._native.fetch(listed.native, milliseconds(wait))
        listed.write_back()
        return rounds

    def close(self) -> None:
        if not _core.is_forked():
            self._native.close()

    def __enter__(self) -> "Averager":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
