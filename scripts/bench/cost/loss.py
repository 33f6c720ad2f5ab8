"""The throughput that tracing costs, from short windows inside one continuous load.

The machine's noise is slow, so a window is compared with the moments around it. Each is switched or a
placebo, at random. A suspended tracer catches up on its timers afterwards, so its cost comes out a little too
high.
"""

import random
import time
from dataclasses import dataclass

import numpy as np

from scripts.bench.cost import figures, meters, switches
from scripts.bench.cost.servers import Plan, server_in_memory
from scripts.bench.cost.throughput import SCALE, Log, running_pgbench
from scripts.bench.cost.tracers import RECORD, WATCH, Site, tracing

_WINDOW_S, _BETWEEN_S, _SETTLE_S = 0.02, (0.04, 0.08), 0.001
_SECONDS, _RESAMPLES = 80, 400
_LOADS = {"read-write": "simple-update", "select-only": "select-only"}


@dataclass(frozen=True)
class Windows:
    """`edges` has a row for each: when the time before it began and ended, and then the window itself."""

    edges: np.ndarray
    real: np.ndarray


def _alternate(switch: switches.Switch, seconds: float) -> Windows:
    def stretch(length: float) -> list[float]:
        began = time.time() + _SETTLE_S
        time.sleep(length + _SETTLE_S)
        return [began, time.time()]

    draw, edges, real, deadline = random.Random(0), [], [], time.time() + seconds
    with meters.first_for_the_cpu():
        while time.time() < deadline:
            before = stretch(draw.uniform(*_BETWEEN_S))
            real.append(draw.random() < 1 / 2)
            with switch(real[-1]):
                edges.append(before + stretch(_WINDOW_S))
    return Windows(np.array(edges), np.array(real))


def _gains(windows: Windows, log: Log, sign: int) -> list[str]:
    """Of the switched windows and of the placebos, in per cent of the throughput around them."""
    counts = np.searchsorted(np.sort(log.ended), windows.edges)
    around, inside = (np.diff(counts)[:, ::2] / np.diff(windows.edges)[:, ::2]).T
    gains = sign * 100 * (inside[:-1] - (around[:-1] + around[1:]) / 2) / around.mean()
    return [figures.mean(gains[windows.real[:-1] == real].tolist(), 1, "+") + " %" for real in (True, False)]


def _p99s(windows: Windows, log: Log) -> list[str]:
    """The tracer's change to the p99 of what was due in each window, and the placebo's, by the bootstrap."""
    due, draw = log.ended - log.latency_s, np.random.default_rng(0)
    order = np.argsort(due)
    parts = np.split(log.latency_s[order], np.searchsorted(due[order], windows.edges.ravel()))

    def change(chosen: np.ndarray) -> float:
        around, inside = (np.concatenate([parts[4 * at + step] for at in chosen]) for step in (1, 3))
        return 100 * float(np.percentile(around, 99) / np.percentile(inside, 99) - 1)

    found = []
    for chosen in (np.flatnonzero(windows.real), np.flatnonzero(~windows.real)):
        spread = np.std([change(draw.choice(chosen, len(chosen))) for _ in range(_RESAMPLES)])
        found.append(f"{change(chosen):+.0f} ± {1.96 * spread:.0f} %")
    return found


def _traced(site: Site, tracer: str, script: str, seconds: int, rate: int = 0) -> tuple[Windows, Log]:
    with tracing(tracer, site) as session, running_pgbench(site, script, rate=rate) as log:
        windows = _alternate(switches.suspending(session), seconds)
        site.cluster.sql("CHECKPOINT")  # or there might be nothing to prove that it was tracing
    return windows, log


def loss(plan: Plan) -> None:
    rows, seconds, capacity = [], plan.rounds(_SECONDS), 0.0
    with server_in_memory(plan, SCALE) as site:
        for name, script in _LOADS.items():
            with running_pgbench(site, script) as log:
                windows = _alternate(switches.dispatching, seconds)
            capacity = capacity or log.tps
            rows.append([name, "the kernel's dispatch", f"{log.tps:,.0f}", *_gains(windows, log, 1)])
            for tracer in (RECORD, WATCH) if name == "read-write" else (RECORD,):
                windows, log = _traced(site, tracer, script, seconds)
                rows.append([name, f"{tracer}, beyond that", f"{log.tps:,.0f}", *_gains(windows, log, -1)])
        windows, log = _traced(site, RECORD, _LOADS["read-write"], seconds, round(capacity / 2))
    title = f"pgbench's throughput, in windows of {1000 * _WINDOW_S:.0f} ms over {seconds} s for each row"
    figures.table(title, ["Load", "Cost of", "tps", "change", "placebo"], rows)
    latencies = (f"{1000 * each:.2f} ms" for each in np.percentile(log.latency_s, [50, 99]))
    figures.table(
        "Read-write at half of its capacity",
        ["tps", "p50", "p99", "record's change to p99", "placebo"],
        [[f"{log.tps:,.0f}", *latencies, *_p99s(windows, log)]],
    )
