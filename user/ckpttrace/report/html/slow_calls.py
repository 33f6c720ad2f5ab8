"""The slowest calls, each with a mark on the timeline and an entry that says what it waited for."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.html.blocks import Block
from ckpttrace.report.html.timelines import Marker
from ckpttrace.report.prose.local_time import clock
from ckpttrace.report.prose.waits import call_title
from ckpttrace.report.terminal.waits import call_parts

_MOST_OF_A_KIND = 10


@dataclass(frozen=True)
class SlowCallRow:
    mark: Marker
    blocks: Sequence[Block]


def slowest(report: Report) -> list[SlowCallRow]:
    """The slowest fsyncs and WAL flushes. The two kinds overlap in time, so each has its own row of marks."""
    calls = [
        call for recording in report.recordings if recording.waits for call in recording.waits.slow_calls
    ]
    calls.sort(key=lambda call: -call.seconds)
    entries = [
        SlowCallRow(
            Marker(
                call.start_s,
                call.seconds,
                kind,
                f"{clock(report, call.start_s)} {call_title(call)}",
                f"{kind}-{rank}",
            ),
            call_parts(call),
        )
        for kind in ("fsync", "wal-flush")
        for rank, call in enumerate([call for call in calls if call.call == kind][:_MOST_OF_A_KIND], 1)
    ]
    return sorted(entries, key=lambda entry: -entry.mark.seconds)
