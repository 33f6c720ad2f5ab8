"""Clients write or sync pages themselves, which is the checkpointer's and the background writer's job."""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import Conditions, Facts, amount, client_seconds, periods_of, samples_in
from ckpttrace.postgres.waits.io_sources import ClientIo, IoSource
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.trace.table import Bools

# The kernel's flusher sends a page once it has been dirty for 30 s.
_FLUSHER_WITHIN_S = 35
# A bulk load writes its own pages by design, through a small ring of buffers.
_FEWEST_TPS = 20


def explain(delay: Delay) -> Explanation | None:
    seen, start = delay.seen, delay.period.start_s
    lately = samples_in(seen, start - _FLUSHER_WITHIN_S, start + delay.seconds)
    if _client_share(seen, lately) < 0.5:
        return None
    if delay.operation is ClientIo.WRITE and delay.behind(IoSource.BACKENDS):
        return _explanation(seen, lately, delay.waited("waited for the disk"))
    if delay.behind(IoSource.BACKENDS):
        return _explanation(seen, lately, delay.waited("queued behind the pages that backends sent"))
    if delay.behind(IoSource.FLUSHER) and not delay.checkpoints:
        return _explanation(seen, lately, delay.waited("queued behind those pages when the kernel sent them"))
    return None


def notice(facts: Facts) -> Iterator[Chain]:
    for seen in facts.observed:
        busy, calls, seconds = seen.busy, seen.calls, seen.samples.seconds
        if seen.waits.lost_s is None:
            continue
        fsyncs = float(np.nansum(seen.samples.backend_fsyncs * seconds))
        transactions = float(np.nansum((seen.samples.transactions * seconds)[busy]))
        evictions, whole = float(calls.evictions[busy].sum()), float(seconds[busy].sum())
        share = float(calls.evicting_s[busy].sum()) / (client_seconds(seen) or np.inf)
        # The clients write out as much as all of shared_buffers every second.
        thrashing = calls.evicted_bytes[busy].sum() >= (whole or 1) * (
            amount(seen.settings.get("shared_buffers")) or np.inf
        )
        most = transactions >= _FEWEST_TPS * whole and _client_share(seen, busy) >= 0.5
        if most and evictions >= transactions / 2 and (share >= 0.1 or thrashing):
            said = (
                f"They evicted {units.factor(evictions / transactions)} dirty buffers a transaction. Those "
                f"writes, and the WAL flushes that they forced, took {units.percent(min(share, 1))} of their "
                "time."
            )
            explanation = _explanation(seen, busy, said)
            explanation.figures.update(
                evictions_per_transaction=evictions / transactions, evicting_share=share
            )
            yield Chain(
                explanations=[explanation],
                confidence="likely" if share >= 0.1 else "possible",
                weight_s=share * whole,
                periods=periods_of(seen, busy),
            )
        elif fsyncs >= 10:
            said = (
                f"The checkpointer's queue was full, so they ran {units.plural(fsyncs, 'fsync')} themselves."
            )
            yield Chain(
                explanations=[_explanation(seen, busy, said)],
                confidence="likely",
                periods=periods_of(seen, busy),
            )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    now = conditions.now
    return (
        f"Raise {now('shared_buffers')} until the pages in use fit, which takes memory from the page cache "
        "and a restart. Or have the background writer clean more, with a higher "
        f"{now('bgwriter_lru_maxpages')} and a shorter {now('bgwriter_delay')}, at the price of writing some "
        "pages twice."
    )


def _client_share(seen: Observed, samples: Bools) -> float:
    """The share of the server's data writes that were evictions by clients.

    Extending a table does not count: clients always do that themselves, whatever the settings.
    """
    calls = seen.calls
    whole = float((calls.client_bytes + calls.checkpointer_bytes + calls.background_bytes)[samples].sum())
    return float(calls.evicted_bytes[samples].sum()) / whole if whole else 0.0


def _explanation(seen: Observed, samples: Bools, said: str) -> Explanation:
    written, share = float(seen.calls.evicted_bytes[samples].sum()), _client_share(seen, samples)
    return Explanation(
        cause="backend-writes",
        summary="Clients had to write data pages themselves.",
        evidence=[
            f"Backends wrote {units.size(written)}, {units.percent(share)} of the server's data writes.",
            said,
        ],
        figures={"backend_bytes": written, "backend_share": share},
        precedence=Precedence.BACKENDS,
    )
