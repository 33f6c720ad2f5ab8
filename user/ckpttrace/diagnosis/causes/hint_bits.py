"""Asynchronous commit delays hint bits, so readers keep asking CLOG. It costs CPU, and no I/O."""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import Conditions, Facts, amount, periods_of
from ckpttrace.diagnosis.second_run import faster_run
from ckpttrace.postgres.waits.observe import Observed

_SETTINGS = ("synchronous_commit", "wal_writer_delay", "wal_writer_flush_after")
# A commit touches CLOG once, and each row that it changed a few times until it is hinted. pgbench's
# transaction, with its hot rows, comes to about ten even when WAL is flushed promptly.
_SOARING = 25
_FEWEST_TPS = 100
# Commits that are flushed this often are not late, however many look-ups their readers make.
_PROMPT_FLUSHES_PER_S = 40
_PROMPT = {"wal_writer_delay": "10ms", "wal_writer_flush_after": "1MB"}


def explain(delay: Delay) -> None:
    """This cause explains no stall, because it slows every second alike."""


def notice(facts: Facts) -> Iterator[Chain]:
    for seen in facts.observed:
        lookups, busy = seen.waits.clog_lookups_per_transaction or 0, seen.busy
        if (
            seen.samples.measure != "transactions"
            or (seen.waits.usual_per_s or 0) < _FEWEST_TPS
            or lookups < _SOARING
        ):
            continue
        transactions = float(np.nansum((seen.samples.transactions * seen.samples.seconds)[busy]))
        per_flush = transactions / max(float(seen.calls.flushes[busy].sum()), 1)
        if seen.calls.flushes[busy].sum() >= _PROMPT_FLUSHES_PER_S * seen.samples.seconds[busy].sum():
            continue
        # Sessions can set it for themselves. One flush serves at most one waiting commit of each client.
        if per_flush <= 2 * max(float(np.nan_to_num(seen.samples.active).max()), 1):
            continue

        def fewer(other: Observed, own: float = lookups) -> bool:
            return (other.waits.clog_lookups_per_transaction or own) <= own / 2

        compared = faster_run(facts, seen, _SETTINGS, fewer)
        explanation = Explanation(
            cause="hint-bits",
            summary="Commits are flushed late, so hint bits cannot be set and readers keep asking CLOG.",
            evidence=[
                f"A transaction made {units.count(lookups)} CLOG look-ups.",
                f"Commits did not wait for WAL: one flush served {units.count(per_flush)} of them.",
                *filter(None, [compared]),
            ],
            figures={"clog_lookups_per_transaction": lookups, "transactions_per_flush": per_flush},
        )
        yield Chain(
            explanations=[explanation],
            confidence="likely" if compared else "possible",
            periods=periods_of(seen, busy),
        )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    steps = [
        f"{conditions.now(name)} to {shown}"
        for name, shown in _PROMPT.items()
        if (value := conditions.amount(name)) is None or value > (amount(shown) or 0)
    ]
    if not steps:
        return (
            "WAL is already flushed promptly. Look for long transactions, and for scans of rows that were "
            "just loaded, which VACUUM hints once for all."
        )
    return (
        f"Lower {units.listing(steps)}, and give `ckpttrace report` both recordings. WAL is then flushed "
        "more often, which costs I/O."
    )
