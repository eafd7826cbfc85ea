from dataclasses import dataclass, field

import numpy as np

from peers.contestant import Entry
from peers.work import WIDTH, Work


@dataclass
class Result:
    entry: Entry
    times: list[float] = field(default_factory=list)
    cpu_seconds: float = 0

    def ms(self, percentile: float = 50) -> float:
        return float(np.percentile(self.times, percentile)) * 1e3


def best_of_each_system(results: list[Result]) -> list[Result]:
    """In their order, which has Rowfleet first."""
    systems = dict.fromkeys(result.entry.system for result in results)
    return [
        min((result for result in results if result.entry.system == system), key=Result.ms)
        for system in systems
    ]


HEADING = f"{'':32}{'median ms':>10}{'p99 ms':>9}{'CPU s/GB':>9}{'ratio':>7}  target, settings"


def describe(work: Work, results: list[Result]) -> str:
    lines = [work.title]
    for result in results:
        gigabytes = len(result.times) * work.ids * WIDTH * 4e-9 * (2 if work.call == "step" else 1)
        cpu = f"{result.cpu_seconds / gigabytes:.2f}" if work.ids > 1 and not work.samples else ""
        ratio = result.ms() / results[0].ms()
        target = work.targets.get(result.entry.system)
        verdict = f"{target} {'met' if ratio >= target else 'MISSED'}, " if target else ""
        lines.append(
            f"  {result.entry.system:30}{result.ms():10.3f}{result.ms(99):9.3f}{cpu:>9}"
            f"{ratio:7.2f}  {verdict}{result.entry.settings}"
        )
    return "\n".join(lines)
