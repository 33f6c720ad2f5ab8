"""Cut the server logs down to the time that was asked for."""

from dataclasses import replace

from ckpttrace.postgres.log.clock import Moment
from ckpttrace.postgres.log.combine import Logged, Logs
from ckpttrace.report.times import Window


def within(logs: Logs, wall: Window, reading: Window) -> Logs:
    """What ran, if only partly, inside the window of its clock. What has no time cannot be shown to."""

    def window(moment: Moment) -> Window:
        return reading if moment.offset is None else wall

    def inside(start: Moment | None, end: Moment | None) -> bool:
        return bool(start and window(start).clip(start.s, max(start.s, (end or start).s)))

    def end(logged: Logged) -> Moment | None:
        if logged.end or logged is not logs.checkpoints[-1]:
            return logged.end
        return max((last for _, last in logs.spans), key=lambda moment: moment.s, default=None)

    untimed = sum(logged.start is None for logged in logs.checkpoints)
    note = f"--since and --until leave out the checkpoints that have no time: {untimed:,}."
    return replace(
        logs,
        checkpoints=[logged for logged in logs.checkpoints if inside(logged.start, end(logged))],
        too_frequent=[warned for warned in logs.too_frequent if inside(warned.moment, None)],
        failures=[said for said in logs.failures if inside(said.moment, None)],
        spans=[
            (replace(first, s=span[0]), replace(last, s=span[1]))
            for first, last in logs.spans
            if (span := window(first).clip(first.s, last.s))
        ],
        notes=logs.notes + [note] * bool(untimed),
    )
