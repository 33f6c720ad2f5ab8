"""The throughput that tracing costs, from short windows inside one continuous load.

The machine's noise is slow, so a window is compared with the moments around it. Each is switched or a
placebo, at random. The moment after each switch is left out, and with it a suspended tracer's catching up.
"""

import random
import time
from dataclasses import dataclass

import numpy as np

from scripts.bench.cost import figures, meters, switches
from scripts.bench.cost.servers import Plan, server_in_memory
from scripts.bench.cost.throughput import SCALE, Log, running_pgbench
from scripts.bench.cost.tracers import RECORD, WATCH, Site, tracing

_WINDOW_S, _BETWEEN_S, _SETTLE_S = 0.02, (0.02, 0.06), 0.004
# Turning a tracepoint on or off patches the kernel, which then runs slower for about this long.
_PATCHED_S = 0.1
# Stretches are added until the interval is this many per cent either way.
_STRETCH_S, _MOST_STRETCHES, _REACH = 20, 7, 1
_RESAMPLES = 400
_LOADS = {"read-write": "simple-update", "select-only": "select-only"}


@dataclass(frozen=True)
class Windows:
    """`edges` has a row for each: when the time before it began and ended, and then the window itself."""

    edges: np.ndarray
    real: np.ndarray


def _alternate(switch: switches.Switch, seconds: float) -> Windows:
    settle_s = _PATCHED_S if switch is switches.dispatching else _SETTLE_S

    def stretch(length: float) -> list[float]:
        began = time.time() + settle_s
        time.sleep(length + settle_s)
        return [began, time.time()]

    draw, edges, real, deadline = random.Random(), [], [], time.time() + seconds
    with meters.first_for_the_cpu():
        while time.time() < deadline:
            before = stretch(draw.uniform(*_BETWEEN_S))
            real.append(draw.random() < 1 / 2)
            with switch(real[-1]):
                edges.append(before + stretch(_WINDOW_S))
    return Windows(np.array(edges), np.array(real))


def _gains(windows: Windows, log: Log) -> np.ndarray:
    """Of each window but the last, in per cent of the throughput around it."""
    counts = np.searchsorted(np.sort(log.ended), windows.edges)
    around, inside = (np.diff(counts)[:, ::2] / np.diff(windows.edges)[:, ::2]).T
    return 100 * (inside[:-1] - (around[:-1] + around[1:]) / 2) / around.mean()


def _measure(
    plan: Plan, site: Site, script: str, switch: switches.Switch, sign: int
) -> tuple[float, list[str]]:
    """The tps, and a row's cells. `sign` is 1 if the windows have the cost, and -1 if they are spared it."""
    real: list[float] = []
    placebo: list[float] = []
    rates = []
    for _ in range(plan.rounds(_MOST_STRETCHES)):
        site.cluster.sql("TRUNCATE pgbench_history", "CHECKPOINT")
        with running_pgbench(site, script) as log:
            windows = _alternate(switch, _STRETCH_S)
        gains = sign * _gains(windows, log)
        real += gains[windows.real[:-1]].tolist()
        placebo += gains[~windows.real[:-1]].tolist()
        rates.append(log.tps)
        if figures.interval(real)[1] <= _REACH:
            break
    changes = (f"{figures.mean(each, 1, '+')} %" for each in (real, placebo))
    return np.mean(rates), [f"{np.mean(rates):,.0f}", f"{len(real):,}", *changes]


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


def loss(plan: Plan) -> None:
    rows, capacity = [], 0.0
    with server_in_memory(plan, SCALE) as site:
        for name, script in _LOADS.items():
            tps, cells = _measure(plan, site, script, switches.dispatching, 1)
            capacity = capacity or tps
            rows.append([name, "the kernel's dispatch", *cells])
            for tracer in (RECORD, WATCH) if name == "read-write" else (RECORD,):
                with tracing(tracer, site) as session:
                    _, cells = _measure(plan, site, script, switches.suspending(session), -1)
                rows.append([name, f"{tracer}, beyond that", *cells])
        title = f"pgbench's throughput, in windows of {1000 * _WINDOW_S:.0f} ms"
        figures.table(title, ["Load", "Cost of", "tps", "windows", "change", "placebo"], rows)
        with (
            tracing(RECORD, site) as session,
            running_pgbench(site, _LOADS["read-write"], rate=round(capacity / 2)) as log,
        ):
            windows = _alternate(switches.suspending(session), _STRETCH_S * plan.rounds(3))
    latencies = (f"{1000 * each:.2f} ms" for each in np.percentile(log.latency_s, [50, 99]))
    figures.table(
        "Read-write at half of its capacity",
        ["tps", "p50", "p99", "record's change to p99", "placebo"],
        [[f"{log.tps:,.0f}", *latencies, *_p99s(windows, log)]],
    )
