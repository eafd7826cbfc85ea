"""GraphSAGE on Cora as one writes it for DistDGL. Only the two imports of DGL are changed."""

import sys

import torch

import rowfleet.dgl as dgl
from rowfleet.dgl.nn.pytorch import SAGEConv


class Sage(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = SAGEConv(width, 32, "mean"), SAGEConv(32, 7, "mean")

    def forward(self, blocks, rows):
        return self.second(blocks[1], self.first(blocks[0], rows.float()).relu())


def batches(g, mask, fanouts):
    seeds = dgl.distributed.node_split(mask, g.get_partition_book(), force_even=True)
    sampler = dgl.dataloading.NeighborSampler(fanouts)
    return dgl.dataloading.DistNodeDataLoader(g, seeds, sampler, batch_size=70, shuffle=True)


dgl.distributed.initialize(sys.argv[1])
torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
g = dgl.distributed.DistGraph("cora")
features, labels = g.ndata["feat"], g.ndata["label"]
model = torch.nn.parallel.DistributedDataParallel(Sage(features.shape[1]))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-3)
training = batches(g, g.ndata["train_mask"], [10, 25])
for _ in range(40):
    for inputs, seeds, blocks in training:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(blocks, features[inputs]), labels[seeds]).backward()
        optimizer.step()

guesses = dgl.distributed.DistTensor((g.num_nodes(),), torch.int64, "guesses", persistent=True)
tested = g.ndata["train_mask"][torch.arange(g.num_nodes())] == 0
with torch.no_grad():
    for inputs, seeds, blocks in batches(g, tested, [-1, -1]):
        guesses[seeds] = model.module(blocks, features[inputs]).argmax(1)
g._client.barrier()
if g.rank() == 0:
    ids = tested.nonzero()[:, 0]
    print((guesses[ids] == labels[ids]).float().mean().item())
