"""The tables of the kernel's samples of the server's processes, and of the incidents found in them."""

from collections.abc import Callable, Iterator

import numpy as np

from ckpttrace.diagnosis.diagnose import diagnose
from ckpttrace.export.tables.facts import timed
from ckpttrace.export.tables.source import Column, Columns, Source, where, words
from ckpttrace.kernel import sleeps
from ckpttrace.kernel.usage import NOBODY
from ckpttrace.postgres.waits.rounds import Summer
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.prose.answers import stack
from ckpttrace.report.times import Window
from ckpttrace.report.traces import measure_traces
from ckpttrace.trace.facts import Label
from ckpttrace.trace.kinds import Kind, Role, Status
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND


def incidents(source: Source) -> Iterator[Columns]:
    """They are found in the whole trace, so that a window changes neither them nor their numbers."""
    trace = source.trace
    measured = measure_traces([trace], Window(), ReportOptions(timeline=False, detailed=lambda _: ()))
    rows = []
    for number, each in enumerate(diagnose(measured.report, measured.observed).incidents, 1):
        start = trace.clock(each.start_s)
        if start <= source.end and start + each.seconds * SECOND >= source.start:
            row = vars(each) | {f"holder_{key}": value for key, value in vars(each.holder).items()}
            row |= {"incident": number, "duration_s": each.seconds, "relation": each.table}
            row |= {"chain": " -> ".join(each.chain) or None, "stack": stack(each.stack) or None}
            rows.append((start, row))
    yield timed("incidents", source, rows)


def process_waits(source: Source) -> Iterator[Columns]:
    summer = Summer(source.trace.snapshots[0].server.major)
    summer.labels = source.trace.labels
    # The first round shows who has always been waiting.
    for first in source.trace.chunks(Kind.WAIT):
        summer.waits(first)
        break
    for rows in source.parts(Kind.WAIT):
        yield _process_waits(source, summer, rows)


def _process_waits(source: Source, summer: Summer, rows: Table) -> Columns:
    def label(number: int) -> Label:
        return summer.labels.get(number, NOBODY)

    def who(read: Callable[[Label], str | None]) -> Column:
        return words(rows.who, lambda number: read(label(number)))

    def event(part: int) -> Column:
        return words(rows.event, lambda number: summer.event(number).partition(":")[part] if number else None)

    stacks, which = np.unique(rows.stack, return_inverse=True)

    def reason(pair: int) -> str | None:
        return sleeps.reason(pair % len(Status), label(int(stacks[pair // len(Status)])).stack)

    def relation(pair: int) -> str | None:
        return source.names.of_oid(pair >> 32 & 0xFFFFFFFF, pair & 0xFFFFFFFF) if pair & 0xFFFFFFFF else None

    return {
        **source.when(rows.time),
        "duration_s": rows.duration / SECOND,
        "pid": rows.pid,
        "role": who(lambda each: Role.word(each.role)),
        "application": who(lambda each: each.name),
        "user_name": who(lambda each: each.user),
        "database": who(lambda each: each.database),
        "status": words(rows.status, Status.word),
        "wait_type": event(0),
        "wait_event": event(2),
        "held": summer.held(rows),
        "query_id": where(rows.query != 0, rows.query),
        "blocker": where(rows.blocker > 0, rows.blocker),
        "relation": words(rows.database.astype(np.int64) << 32 | rows.relation, relation),
        "kernel": words(which * len(Status) + rows.status, reason),
        "stack": words(rows.stack, lambda number: stack(list(label(number).stack)) or None),
    }
