"""Clients write or sync pages themselves, which is the checkpointer's and the background writer's job."""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.blame import Blame
from ckpttrace.diagnosis.case import (
    Case,
    Chain,
    Claim,
    Conditions,
    amount,
    client_seconds,
    periods_of,
    ticks_in,
)
from ckpttrace.diagnosis.depths import Depth
from ckpttrace.postgres.waits.holdups import Victim
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.queues import Party
from ckpttrace.trace.table import Bools

# The kernel's flusher sends a page once it has been dirty for 30 s.
_FLUSHER_WITHIN_S = 35
# A bulk load writes its own pages by design, through a small ring of buffers.
_FEWEST_TPS = 20


def explain(blame: Blame) -> Claim | None:
    seen, start = blame.seen, blame.periods[0].start_s
    lately = ticks_in(seen, start - _FLUSHER_WITHIN_S, start + blame.seconds)
    if _client_share(seen, lately) < 0.5:
        return None
    if blame.victim is Victim.WRITE and blame.behind(Party.BACKENDS):
        return _claim(seen, lately, blame.waited("waited for the disk"))
    if blame.behind(Party.BACKENDS):
        return _claim(seen, lately, blame.waited("queued behind the pages that backends sent"))
    if blame.behind(Party.FLUSHER) and not blame.checkpoints:
        return _claim(seen, lately, blame.waited("queued behind those pages when the kernel sent them"))
    return None


def notice(case: Case) -> Iterator[Chain]:
    for seen in case.observed:
        busy, calls, seconds = seen.stalls.busy, seen.calls, seen.ticks.seconds
        if seen.stalls.usual is None:
            continue
        fsyncs = float(np.nansum(seen.ticks.backend_fsyncs * seconds))
        transactions = float(np.nansum((seen.ticks.transactions * seconds)[busy]))
        evictions, whole = float(calls.evictions[busy].sum()), float(seconds[busy].sum())
        share = float(calls.evicting_s[busy].sum()) / (client_seconds(seen) or np.inf)
        # The clients write out as much as all of shared_buffers every second.
        thrashing = calls.evicted_bytes[busy].sum() / whole >= (
            amount(seen.settings.get("shared_buffers")) or np.inf
        )
        most = transactions >= _FEWEST_TPS * whole and _client_share(seen, busy) >= 0.5
        if most and evictions >= transactions / 2 and (share >= 0.1 or thrashing):
            said = (
                f"They evicted {units.factor(evictions / transactions)} dirty buffers a transaction. Those "
                f"writes, and the WAL flushes that they forced, took {units.percent(min(share, 1))} of their "
                "time."
            )
            claim = _claim(seen, busy, said)
            claim.figures.update(evictions_per_transaction=evictions / transactions, evicting_share=share)
            yield Chain(
                claims=[claim],
                confidence="likely" if share >= 0.1 else "possible",
                weight_s=share * whole,
                periods=periods_of(seen, busy),
            )
        elif fsyncs >= 10:
            said = (
                f"The checkpointer's queue was full, so they ran {units.plural(fsyncs, 'fsync')} themselves."
            )
            yield Chain(
                claims=[_claim(seen, busy, said)], confidence="likely", periods=periods_of(seen, busy)
            )


def advise(conditions: Conditions, claim: Claim) -> str:
    now = conditions.now
    return (
        f"Raise {now('shared_buffers')} until the pages in use fit, which takes memory from the page cache "
        "and a restart. Or have the background writer clean more, with a higher "
        f"{now('bgwriter_lru_maxpages')} and a shorter {now('bgwriter_delay')}, at the price of writing some "
        "pages twice."
    )


def _client_share(seen: Observed, ticks: Bools) -> float:
    """Of evictions alone. Clients always extend tables themselves, and no setting takes that off them."""
    calls = seen.calls
    whole = float((calls.client_bytes + calls.checkpointer_bytes + calls.background_bytes)[ticks].sum())
    return float(calls.evicted_bytes[ticks].sum()) / whole if whole else 0.0


def _claim(seen: Observed, ticks: Bools, said: str) -> Claim:
    written, share = float(seen.calls.evicted_bytes[ticks].sum()), _client_share(seen, ticks)
    return Claim(
        cause="backend-writes",
        summary="Clients had to write data pages themselves.",
        evidence=[
            f"Backends wrote {units.size(written)}, {units.percent(share)} of the server's data writes.",
            said,
        ],
        figures={"backend_bytes": written, "backend_share": share},
        depth=Depth.BACKENDS,
    )
