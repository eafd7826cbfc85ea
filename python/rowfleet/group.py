"""Collectives among a fixed set of trainers. See docs/collectives.md."""

import enum
import operator
from collections.abc import Callable
from typing import Literal, NoReturn, TypeVar

import numpy as np

from rowfleet import _core
from rowfleet._arrays import BFLOAT16, Array, is_tensor, storage_of, widen
from rowfleet._connection import Connection
from rowfleet._tensor_list import CopyingFuture, TensorList, Tensors
from rowfleet.errors import Error, ForkError, Internal, InvalidArgument
from rowfleet.futures import Future

Op = Literal["sum", "mean", "min", "max"]
Compression = Literal["none", "float16", "bfloat16", "int8"]
Result = TypeVar("Result")


class _Kind(enum.IntEnum):
    """The numbers of RoundKind in native/groups.cc."""

    ALL_REDUCE = 0
    REDUCE = 1
    BROADCAST = 2
    ALL_GATHER = 3
    REDUCE_SCATTER = 4


class Group:
    """A fixed set of trainers that run collectives together. `Client.group` makes one.

    The members are *peers*, by default one for each process, with its rank as its id. A process
    that hosts several passes the sum of their tensors (or the minimum or maximum, to match the op),
    or uses `for_peer`. As with torch.distributed, all must make the same calls in the same order.
    It is thread-safe.

    Each call takes an array or a tensor, or a list of them, and returns its result in the same
    form. The calls share these arguments:
        op: "sum", "mean", "min" or "max".
        strategy: How the data travels: "centralized", "tree(k)", "ring", "balanced", or "server"
            (through the fleet). "auto" chooses by the size of the data and the group.
        compression: "float16", "bfloat16" or "int8" sends float32 and float64 data in that format,
            at a loss of precision. All peers still get identical results.

    If the peers' calls disagree, or one is not valid, all get `InvalidArgument`, no tensor changes,
    and the group can go on. Any other error ends the group, such as `Aborted` when a process dies,
    and so does Ctrl-C in a blocking call. Join a new group to continue.

    Attributes:
        name: The name that it was joined by.
        id: A number that identifies this group.
        nodes: The number of processes.
        peers: The ids of all peers, in rising order.
        own_peers: The ids of the peers that this handle makes calls for.

    Example::

        with client.group("dense") as group:
            group.broadcast(list(model.parameters()), root=0)
            loss(model(batch)).backward()
            group.all_reduce([p.grad for p in model.parameters()], "mean")
    """

    def __init__(self, native: _core.Group, client: Connection) -> None:
        self.name, self.id, self.nodes, self.peers, self.own_peers = native.attributes()
        self._native = native
        self._client = client  # It would close, and end the group, with its last reference.
        self._write_backs = client._write_backs

    def for_peer(self, peer: int) -> "Group":
        """Returns a handle for one of this process's peers, to pass that peer's own tensors.

        Each of the process's peers must then make every call, asynchronously or on a thread of its
        own.
        """
        return Group(self._native.for_peer(peer), self._client)

    def all_reduce(
        self,
        tensors: Tensors,
        op: Op = "sum",
        *,
        strategy: str = "auto",
        compression: Compression = "none",
    ) -> Tensors:
        """Combines all peers' tensors by `op`, in place on every peer, and returns them."""
        return self._run(
            lambda: self.all_reduce_async(tensors, op, strategy=strategy, compression=compression)
        )

    def reduce(
        self,
        tensors: Tensors,
        root: int,
        op: Op = "sum",
        *,
        strategy: str = "auto",
        compression: Compression = "none",
    ) -> Tensors:
        """Combines all peers' tensors by `op`, in place on the peer `root` only.

        It returns the tensors that it was given, which on other peers are unchanged.
        """
        return self._run(
            lambda: self.reduce_async(tensors, root, op, strategy=strategy, compression=compression)
        )

    def broadcast(self, tensors: Tensors, root: int, *, strategy: str = "auto") -> Tensors:
        """Copies the tensors of the peer `root` into those of all others, and returns them."""
        return self._run(lambda: self.broadcast_async(tensors, root, strategy=strategy))

    def receive(self, *, strategy: str = "auto") -> list[Array]:
        """Takes part in a `broadcast` without knowing its sender, shapes or dtypes.

        It returns the tensors as a list of new NumPy arrays, with bfloat16 widened to float32.
        """
        return self._run(lambda: self.receive_async(strategy=strategy))

    def all_gather(
        self, tensors: Tensors, out: Tensors = None, *, strategy: str = "auto"
    ) -> Tensors:
        """Returns all peers' tensors concatenated along the first axis, in the order of `peers`.

        The result is written to `out` if that is given.
        """
        return self._run(lambda: self.all_gather_async(tensors, out, strategy=strategy))

    def reduce_scatter(
        self,
        tensors: Tensors,
        op: Op = "sum",
        out: Tensors = None,
        *,
        strategy: str = "auto",
        compression: Compression = "none",
    ) -> Tensors:
        """Combines all peers' tensors by `op`, and returns this process's slice of the result.

        The first axis is cut into one equal block for each of `peers`, so its length must be a
        multiple of their number. The blocks of `own_peers` are returned, in `out` if that is given.
        """
        return self._run(
            lambda: self.reduce_scatter_async(
                tensors, op, out, strategy=strategy, compression=compression
            )
        )

    def all_reduce_async(
        self,
        tensors: Tensors,
        op: Op = "sum",
        *,
        strategy: str = "auto",
        compression: Compression = "none",
    ) -> Future[Tensors]:
        """Starts an `all_reduce`. Leave the tensors alone until the `Future` is done."""
        return self._start(_Kind.ALL_REDUCE, None, tensors, 0, op, strategy, compression)

    def reduce_async(
        self,
        tensors: Tensors,
        root: int,
        op: Op = "sum",
        *,
        strategy: str = "auto",
        compression: Compression = "none",
    ) -> Future[Tensors]:
        """Starts a `reduce`. Leave the tensors alone until the `Future` is done."""
        return self._start(_Kind.REDUCE, None, tensors, root, op, strategy, compression)

    def broadcast_async(
        self, tensors: Tensors, root: int, *, strategy: str = "auto"
    ) -> Future[Tensors]:
        """Starts a `broadcast`. Leave the tensors alone until the `Future` is done."""
        return self._start(_Kind.BROADCAST, None, tensors, root, "sum", strategy, "none")

    def receive_async(self, *, strategy: str = "auto") -> Future[list[Array]]:
        """Starts a `receive`, and returns a `Future` of the arrays."""
        received = _core.ReceivedTensors()
        return self._or_decline(
            lambda: Future(
                self._native.receive(received, _text("strategy", strategy)),
                lambda: [_to_array(*tensor) for tensor in received.take()],
            )
        )

    def all_gather_async(
        self, tensors: Tensors, out: Tensors = None, *, strategy: str = "auto"
    ) -> Future[Tensors]:
        """Starts an `all_gather`. Leave the tensors and `out` alone until the `Future` is done."""
        return self._start(_Kind.ALL_GATHER, tensors, out, 0, "sum", strategy, "none")

    def reduce_scatter_async(
        self,
        tensors: Tensors,
        op: Op = "sum",
        out: Tensors = None,
        *,
        strategy: str = "auto",
        compression: Compression = "none",
    ) -> Future[Tensors]:
        """Starts a `reduce_scatter`. Leave the tensors and `out` alone until it is done."""
        return self._start(_Kind.REDUCE_SCATTER, tensors, out, 0, op, strategy, compression)

    def finish(self) -> None:
        """Waits for the calls so far, and takes this process, with all its peers, out of the group.

        It raises the first failure that no `Future` has reported. Leaving a `with` block calls it,
        and so does closing the client.
        """
        if _core.is_forked():
            return
        try:
            self._native.finish()
        finally:
            self._write_backs.write_back_finished()
            _core.release_finished()

    def _start(
        self,
        kind: _Kind,
        inputs: Tensors,
        outputs: Tensors,
        root: int,
        op: str,
        strategy: str,
        compression: str,
    ) -> Future[Tensors]:
        def start() -> Future[Tensors]:
            has_blocks = kind >= _Kind.ALL_GATHER
            read = TensorList(inputs if has_blocks else (), written=False)
            made = self._make_outputs(kind, read) if has_blocks and outputs is None else outputs
            written = TensorList(made, written=True)
            words = _text("op", op), _text("strategy", strategy), _text("compression", compression)
            call = (int(kind), read.native, written.native, _peer_id(root), *words)
            if not written.has_copies:
                return Future(self._native.start(call), written.write_back)
            future = CopyingFuture(self._native.start(call), written)
            self._write_backs.add(future)
            return future

        return self._or_decline(start)

    def _or_decline(self, start: Callable[[], Future[Result]]) -> Future[Result]:
        """Starts a call, or if its arguments are bad, makes that round fail for all peers.

        Raising here alone would make the others match this peer's next call with that round.
        """
        try:
            return start()
        except ForkError:
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, InvalidArgument) else repr(error)
        call = self._native.decline(reason.encode(errors="replace").decode())
        return Future(call, _no_result)

    def _make_outputs(self, kind: _Kind, inputs: TensorList) -> Tensors:
        has, gets = len(self.own_peers), len(self.peers)
        if kind is _Kind.REDUCE_SCATTER:
            has, gets = gets, has
        outputs = []
        for index, array in enumerate(inputs.arrays):
            rows, *rest = array.shape or (1,)
            if rows % has != 0:
                raise InvalidArgument(
                    f"tensor {index} has {rows} rows, which {has} peers cannot share"
                )
            shape = (rows // has * gets, *rest)
            outputs.append(
                array.new_empty(shape) if is_tensor(array) else np.empty(shape, array.dtype)
            )
        return outputs[0] if inputs.is_single else outputs

    def _run(self, start: Callable[[], Future[Result]]) -> Result:
        try:
            future = start()
            self._native.wait(future._call)
        except Error:
            raise
        except BaseException:  # Ctrl-C may also come between the start and the wait.
            self._native.abandon()
            raise
        self._write_backs.write_back_finished()
        return future._finish()

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *exception: object) -> None:
        self.finish()

    def __repr__(self) -> str:
        return f"<Group {self.name!r}: peers {self.own_peers} of {len(self.peers)}>"


def _no_result() -> NoReturn:
    raise Internal("a declined round has not failed")


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidArgument(f"{name} is {value!r}, and must be a name")
    return value


def _peer_id(root: int) -> int:
    if not hasattr(root, "__index__") or not -(2**63) <= operator.index(root) < 2**63:
        raise InvalidArgument(f"the root is {root!r}, and must be a peer's id")
    return operator.index(root)


def _to_array(memory: bytearray, dtype: str, shape: list[int]) -> Array:
    array = np.frombuffer(memory, storage_of(dtype)).reshape(shape)
    return widen(array) if array.dtype == BFLOAT16 else array
