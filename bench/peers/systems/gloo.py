import torch.distributed

from peers.work import ADDRESSES
from peers.worker import Action, Place


def connect(place: Place) -> dict[str, Action]:
    store = f"tcp://{ADDRESSES[0]}:29500"
    torch.distributed.init_process_group("gloo", store, rank=place.host, world_size=place.trainers)
    return {"barrier": lambda _: torch.distributed.barrier()}
