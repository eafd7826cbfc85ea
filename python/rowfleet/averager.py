"""Averaging among trainers that come and go. See docs/collectives.md."""

from dataclasses import dataclass

from rowfleet import _core
from rowfleet._tensor_list import TensorList, Tensors
from rowfleet.errors import InvalidArgument
from rowfleet.futures import milliseconds


@dataclass(frozen=True)
class Averaged:
    """A report on one round of `Averager.average`.

    Attributes:
        group_id: Identifies the group that was formed for this round.
        members: The trainers that took part, in the same order for all of them.
        position: The caller's index in `members`.
        rounds: How many rounds of averaging have led to this mean, including this one.
    """

    @dataclass(frozen=True)
    class Member:
        """One trainer in a round.

        Attributes:
            label: Names its process, as in "pid 71 on node3".
            weight: Its weight in the mean.
            bandwidth: The link speed in Gbit/s that its share of the work was based on, or 0 if
                that was unknown.
            payload: The bytes that it passed to `average`.
        """

        label: str
        weight: float
        bandwidth: float
        payload: bytes

    group_id: int
    members: list[Member]
    position: int
    rounds: int


class Averager:
    """Averages tensors with whichever other trainers are ready. `Client.averager` makes one.

    Unlike a `Group` it has no fixed members: each call is matched with others that use the same
    key, shapes and dtypes, so trainers may join or die at any time. It makes one call at a time.
    After an error the tensors are unchanged, and it can be called again at once.

    Example::

        averager = client.averager("model", target_size=4)
        while True:
            samples = train_alone(model)
            with contextlib.suppress(rowfleet.Aborted, rowfleet.DeadlineExceeded):
                averager.average(model.parameters(), weight=samples)
    """

    def __init__(self, native: _core.Averager, client: object) -> None:
        self._client = client  # It would close, and end the averager, with its last reference.
        self._native = native

    def average(
        self, tensors: Tensors, *, weight: float = 1, payload: bytes = b"", timeout: float = 120
    ) -> Averaged:
        """Finds partners, replaces the tensors in place by the weighted mean, and reports who.

        Args:
            tensors: A floating-point array or tensor, or an iterable of them.
            weight: This trainer's weight in the mean. With 0 it shares the work and receives the
                mean, but does not affect it.
            payload: Up to 4 KiB of your own, which every member finds in `Averaged.members`.
            timeout: Seconds to wait for partners, and as many again for the averaging.

        Raises:
            DeadlineExceeded: Too few partners came in time, or the round took too long.
            Aborted: A partner was lost during the round.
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
        """Overwrites the tensors with another trainer's last mean, as a late joiner needs to.

        It returns how many rounds of averaging led to that mean, and raises `NotFound` if no
        trainer offers one within `wait` seconds.
        """
        listed = TensorList(tensors, written=True)
        rounds = self._native.fetch(listed.native, milliseconds(wait))
        listed.write_back()
        return rounds

    def close(self) -> None:
        """Stops taking part, and stops offering the last mean. Closing the client does so too."""
        if not _core.is_forked():
            self._native.close()

    def __enter__(self) -> "Averager":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
