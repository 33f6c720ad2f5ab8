"""The order of runs: each traced one between two with no tracer, so that drift cancels."""

import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from scripts.bench.cost import figures
from scripts.bench.cost.tracers import NONE

T = TypeVar("T")


@dataclass(frozen=True)
class Rounds(Generic[T]):
    """Every run's tracer and result, in the order of running."""

    runs: list[tuple[str, T]]

    def values(self, tracer: str, figure: Callable[[T], float]) -> list[float]:
        return [figure(result) for name, result in self.runs if name == tracer]

    def pairs(self, tracer: str, figure: Callable[[T], float]) -> list[tuple[float, float]]:
        """For each run under `tracer`, the geometric mean of its two neighbours and then its own figure."""
        values = [figure(result) for _, result in self.runs]
        places = [place for place, (name, _) in enumerate(self.runs) if name == tracer]
        return [((values[place - 1] * values[place + 1]) ** 0.5, values[place]) for place in places]

    def change(self, tracer: str, figure: Callable[[T], float]) -> str:
        return figures.change(self.pairs(tracer, figure))


def interleave(tracers: Sequence[str], count: int, measure: Callable[[str], T]) -> Rounds[T]:
    """`count` rounds, each of all the tracers in a new order, after one run to warm up."""
    order = random.Random(0)
    measure(NONE)
    runs = [(NONE, measure(NONE))]
    for done in range(count):
        if sys.stderr.isatty():
            print(f"round {done + 1} of {count}", end="\r", file=sys.stderr)
        for tracer in order.sample(tracers, len(tracers)):
            runs += [(tracer, measure(tracer)), (NONE, measure(NONE))]
    return Rounds(runs)
