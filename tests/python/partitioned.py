"""Reads a partitioned graph back in the user's own terms."""

import json
import tempfile
from pathlib import Path

import numpy as np

import rowfleet

RING = [(node, (node + 1) % 12) for node in range(12)]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


class Parts:
    def __init__(self, report):
        self.report, self.notes = report, "\n".join(report["notes"])
        self.config = Path(report["config"])
        self._tables = None

    def folder(self, policy):
        own = json.loads(self.config.read_text())["rowfleet"]
        return self.config.parent / own.get("folders", {}).get(policy, "")

    def originals(self, policy):
        """The user's id or name for each new id."""
        folder = self.folder(policy)
        ids = np.load(folder / f"original_{policy[:4]}_id.npy").tolist()
        if policy.startswith("edge") or not (folder / "node_names.txt").exists():
            return ids
        names = (folder / "node_names.txt").read_text().splitlines()
        return [names[line] for line in ids]

    def edges(self, type="_N:_E:_N"):
        """In the order of the list."""
        sources, targets = (self.originals(f"node~{end}") for end in type.split(":")[::2])
        ends = np.load(self.folder(f"edge~{type}") / "edges.npy")
        ends = ends[np.argsort(self.originals(f"edge~{type}"))]
        return [(sources[source], targets[target]) for source, target in ends]

    def rows(self, table):
        """As a fleet serves them, by the user's id or name."""
        if self._tables is None:
            with (
                rowfleet.LocalFleet(part_config=self.config) as fleet,
                rowfleet.connect(fleet) as client,
            ):
                self._tables = {
                    spec.name: client.table(spec.name).pull(np.arange(spec.shape[0])).tolist()
                    for spec in client.tables()
                }
        return dict(zip(self.originals(table.rpartition("~")[0]), self._tables[table], strict=True))

    def classes(self, side, feature):
        return (self.config.parent / f"{side}_{feature}_classes.txt").read_text().splitlines()


def partition(edges, parts=2, **options):
    return Parts(rowfleet.partition_graph(edges, tempfile.mkdtemp(dir="."), parts, **options))
