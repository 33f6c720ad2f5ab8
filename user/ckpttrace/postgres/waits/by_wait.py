"""The clients' time by what they waited for, in equal steps, for drawing."""

from collections import defaultdict

import numpy as np

from ckpttrace.kernel import sleeps
from ckpttrace.kernel.time_steps import Steps
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.rounds import SampledWaits
from ckpttrace.postgres.waits.types import WaitSteps
from ckpttrace.trace.kinds import Kind, Status
from ckpttrace.trace.table import Floats
from ckpttrace.units import SECOND

# A step this long holds about four rounds of sampling.
_FINEST_NS = SECOND // 5
_MOST_NAMED = 6


def by_wait(seen: Observed) -> WaitSteps | None:
    """None if nothing showed the clients' wait events."""
    if not seen.waits.saw_events:
        return None
    trace, rounds = seen.trace, seen.source.rounds
    start, end = trace.clock(seen.start_s), trace.clock(seen.end_s)
    sampled = isinstance(seen.source, SampledWaits)
    steps = Steps.covering(start, end, _FINEST_NS if sampled else SECOND)
    clients: dict[str, Floats] = defaultdict(lambda: np.zeros(steps.count))
    if isinstance(seen.source, SampledWaits):
        summer = seen.source.summer
        for rows in trace.chunks(
            Kind.WAIT, ["time", "duration", "pid", "who", "status", "event"], start, end
        ):
            rows = rows[summer.held(rows) | (summer.of_clients(rows) & (rows.status == Status.RUNNING))]
            kinds = rows.event.astype(np.int64) * len(Status) + rows.status
            for kind in np.unique(kinds).tolist():
                (event, status), own = divmod(kind, len(Status)), rows[kinds == kind]
                clients[_name(summer.event(event), status)] += steps.concurrency(own.time, own.duration)
    else:
        edges = seen.samples.edges
        for name in {name for events in seen.samples.events for name in events if wait_events.holds_up(name)}:
            means = np.array([events.get(name, 0) for events in seen.samples.events])
            clients[name] += steps.spread(edges[:-1], np.diff(edges), means * np.diff(edges)) / steps.length
    covered = steps.concurrency(rounds.starts, rounds.ends - rounds.starts)
    ranked = sorted(clients, key=lambda name: (-clients[name].sum(), name))
    shown = {name: clients[name] for name in ranked[:_MOST_NAMED]}
    if rest := ranked[_MOST_NAMED:]:
        shown["others"] = np.sum([clients[name] for name in rest], axis=0)
    return WaitSteps(
        start_s=trace.epoch(start),
        step_s=steps.length / SECOND,
        clients={
            name: [
                round(n / part, 2) if part else None
                for n, part in zip(own.tolist(), covered.tolist(), strict=True)
            ]
            for name, own in shown.items()
        },
    )


def _name(event: str, status: int) -> str:
    """A process that is ready to run keeps the wait event from which it was woken."""
    if status == Status.RUNNING:
        return wait_events.RUNNING
    if status == Status.RUNNABLE:
        return "waiting for a CPU"
    return sleeps.reason(status, ()) or ("in the kernel" if event == wait_events.RUNNING else event)
