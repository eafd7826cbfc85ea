"""DGL's sparse optimizers. Each step is synchronous, and runs on the servers."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from rowfleet._program import StrPath
from rowfleet.dgl.distributed import session
from rowfleet.dgl.distributed.dist_embedding import DistEmbedding
from rowfleet.errors import InvalidArgument
from rowfleet.specs import Handler
from rowfleet.table import Table


class DistSparseGradOptimizer:
    """The base class of the optimizers for `DistEmbedding`, which update rows on the servers.

    Making one is collective, and so is `step`. As in DGL, the gradients of an id are averaged over
    all its lookups on all trainers. Rows that nobody looked up do not change.
    """

    _handler: str
    _states: dict[str, str]  # Maps DGL's name for each array of state to Rowfleet's.

    def __init__(self, params: Sequence[DistEmbedding], **parameters: float) -> None:
        if not all(isinstance(embedding, DistEmbedding) for embedding in params):
            raise InvalidArgument("params is a list of DistEmbedding")
        self._params = list(params)
        self._parameters = parameters
        self._session = session.current()
        self._client = self._session.client
        self._clears_traces = False
        self._client.barrier()
        for table in map(self._table, self._params):
            table._suggest_push_handler(self._push_handler())
            self._session.optimized.add(table.name)
        self._client.barrier()

    def _table(self, embedding: DistEmbedding) -> Table:
        return embedding.kvstore._table(embedding.weight.kvstore_key)

    def _push_handler(self) -> Handler:
        # DGL averages an id's gradients over all its occurrences.
        return Handler(self._handler, dict(self._parameters), "mean")

    @property
    def _lr(self) -> float:
        return self._parameters["lr"]

    @_lr.setter
    def _lr(self, lr: float) -> None:
        self._parameters["lr"] = lr

    def zero_grad(self) -> None:
        """Makes the next `step` forget the recorded lookups once it has applied them.

        As in DGL, it clears nothing by itself. Call it once for each step, or old gradients are
        applied again.
        """
        self._clears_traces = True

    def step(self) -> None:
        """Sends the gradients of the recorded lookups, and waits for every trainer's to be applied.

        Raises `rowfleet.Aborted` if a trainer is gone.
        """
        batch = self._client.batch()
        for embedding in self._params:
            ids, gradients = (
                [torch.empty(0, dtype=torch.int64)],
                [torch.empty(0, embedding.embedding_dim)],
            )
            for looked_up, rows in embedding._trace:
                if rows.grad is not None:
                    ids.append(looked_up.reshape(-1))
                    gradients.append(rows.grad.reshape(-1, embedding.embedding_dim).cpu())
            table = self._table(embedding)
            # Another optimizer may have taken a step in between.
            last = getattr(table._last_push_handler(), "name", None)
            if not table._is_claimed or last != self._handler:
                table._claim_push_handler(self._push_handler())
            batch.push(
                table,
                torch.cat(ids),
                torch.cat(gradients),
                step=self._client._next_step(table),
                lr=self._lr,
            )
        batch.run()
        if self._clears_traces:
            self._clears_traces = False
            for embedding in self._params:
                embedding.reset_trace()

    def _state_tables(self, embedding: DistEmbedding) -> dict[str, Table]:
        table = self._table(embedding)
        return {
            f"{embedding.data_name}_{theirs}": table.state(ours)
            for theirs, ours in self._states.items()
        }

    def local_state_dict(self) -> dict[str, Any]:
        """Returns the settings and this trainer's share of the optimizer state, in DGL's format.

        The embeddings' own rows are not in it.
        """
        rank, trainers = self._client.rank, self._client.world_size
        states = {}
        for embedding in self._params:
            count = embedding.num_embeddings
            ids = torch.arange(rank * count // trainers, (rank + 1) * count // trainers)
            rows = {name: table[ids] for name, table in self._state_tables(embedding).items()}
            states[embedding.name] = {"ids": ids, "states": rows}
        parameters = {f"_{name}": value for name, value in self._parameters.items()}
        return {"emb_states": states, "params": {"world_size": trainers, **parameters}}

    def load_local_state_dict(self, local_state_dict: dict[str, Any]) -> None:
        """Restores the settings, and writes the state from a `local_state_dict` to the servers.

        Raises `InvalidArgument` if it was saved for other embeddings or another kind of optimizer.
        """
        by_name = {embedding.name: embedding for embedding in self._params}
        for name, saved in local_state_dict["emb_states"].items():
            tables = self._state_tables(by_name[name]) if name in by_name else {}
            if set(tables) != set(saved["states"]):
                raise InvalidArgument(
                    f"the saved states of {name!r} are {sorted(saved['states'])}, and this "
                    f"optimizer's {sorted(tables)}"
                )
            for state, table in tables.items():
                table[saved["ids"]] = saved["states"][state].reshape(-1, *table.shape[1:])
        for name in self._parameters:
            self._parameters[name] = local_state_dict["params"][f"_{name}"]
        for table in map(self._table, self._params):
            table._claim_push_handler(self._push_handler())

    def save(self, f: StrPath) -> None:
        """Writes each trainer's `local_state_dict` to the file `{f}_{rank}`. It is collective."""
        self._client.barrier()
        torch.save(self.local_state_dict(), f"{os.fspath(f)}_{self._client.rank}")
        self._client.barrier()

    def load(self, f: StrPath) -> None:
        """Restores what `save` wrote, even with another number of trainers. It is collective.

        A trainer that finds no file for its rank warns, and loads no state.
        """
        self._client.barrier()
        rank, trainers = self._client.rank, self._client.world_size
        path = f"{os.fspath(f)}_{rank}"
        if os.path.exists(path):
            saved = torch.load(path, weights_only=True)
            self.load_local_state_dict(saved)
            for other in range(rank + trainers, saved["params"]["world_size"], trainers):
                self.load_local_state_dict(torch.load(f"{os.fspath(f)}_{other}", weights_only=True))
        else:
            warnings.warn(f"there is no {path}, so this trainer loads no state", stacklevel=2)
        self._client.barrier()
        for table in map(self._table, self._params):  # For a trainer that had no file.
            self._parameters.update(table.describe().push_handler.parameters)


class SparseAdagrad(DistSparseGradOptimizer):
    """Adagrad for a list of `DistEmbedding`. See `DistSparseGradOptimizer`."""

    _handler = "adagrad"
    _states = {"sum": "sum"}

    def __init__(self, params: Sequence[DistEmbedding], lr: float, eps: float = 1e-10) -> None:
        super().__init__(params, lr=lr, eps=eps)


class SparseAdam(DistSparseGradOptimizer):
    """Adam for a list of `DistEmbedding`. See `DistSparseGradOptimizer`.

    Each row counts its own steps for the bias correction.
    """

    _handler = "adam"
    _states = {"step": "step", "mem": "m", "power": "v"}

    def __init__(
        self,
        params: Sequence[DistEmbedding],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, lr=lr, beta1=betas[0], beta2=betas[1], eps=eps)
