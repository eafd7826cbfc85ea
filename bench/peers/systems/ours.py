import os

import torch

import rowfleet
import rowfleet.torch
from peers.work import ROWS, WIDTH
from peers.worker import Action, Place, first_rows, push_of_ones, training_step


def serve(place: Place) -> None:
    copies = os.environ.get("COPIES", "1")
    os.execvp("rowfleet", ["rowfleet", "up", "--ip-config", place.ip_config, "--copies", copies])


def cache_if_asked(table: rowfleet.Table) -> None:
    if "CACHE_BYTES" in os.environ:
        table.make_read_only()
        table.set_cache(int(os.environ["CACHE_BYTES"]))


def connect(place: Place) -> dict[str, Action]:
    client = rowfleet.connect(place.ip_config, rank=place.host, world_size=place.trainers)
    if place.trainers == 1:
        table = client.create_table("table", (ROWS, WIDTH), push_handler="add")
        for ids in torch.arange(ROWS).split(1 << 16):
            table.assign(ids, first_rows(ids))
        cache_if_asked(table)
        return {"pull": table.pull, "push": push_of_ones(table.push)}
    embedding = rowfleet.torch.Embedding(client, "embedding", ROWS, WIDTH)
    optimizer = rowfleet.torch.Adam(embedding, lr=0.01, wire_dtype=os.environ.get("WIRE_DTYPE"))
    return {
        "step": training_step(embedding, optimizer),
        "weights": embedding.table.read,
        "barrier": lambda _: client.barrier(),
    }
