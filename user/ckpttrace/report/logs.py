"""Cut the server logs down to the time that was asked for."""

from dataclasses import replace

from ckpttrace.postgres.log.clock import Moment
from ckpttrace.postgres.log.combine import LoggedCheckpoint, Logs
from ckpttrace.report.times import Window


def within(logs: Logs, wall: Window, reading: Window) -> Logs:
    """The logs with only what falls at least partly inside the window. Lines without a time are left out.

    `wall` is the window for logs whose zone is known, and `reading` for the others.
    """

    def window(moment: Moment) -> Window:
        return reading if moment.offset is None else wall

    def inside(start: Moment | None, end: Moment | None) -> bool:
        return bool(start and window(start).clip(start.s, max(start.s, (end or start).s)))

    def end(logged: LoggedCheckpoint) -> Moment | None:
        if logged.end or logged is not logs.checkpoints[-1]:
            return logged.end
        return max((last for _, last in logs.spans), key=lambda moment: moment.s, default=None)

    untimed = sum(logged.start is None for logged in logs.checkpoints)
    note = f"--since and --until leave out the checkpoints that have no time: {untimed:,}."
    return replace(
        logs,
        checkpoints=[logged for logged in logs.checkpoints if inside(logged.start, end(logged))],
        too_frequent=[warned for warned in logs.too_frequent if inside(warned.moment, None)],
        failures=[line for line in logs.failures if inside(line.moment, None)],
        notices=[line for line in logs.notices if inside(line.moment, None)],
        spans=[
            (replace(first, s=span[0]), replace(last, s=span[1]))
            for first, last in logs.spans
            if (span := window(first).clip(first.s, last.s))
        ],
        notes=logs.notes + [note] * bool(untimed),
    )
