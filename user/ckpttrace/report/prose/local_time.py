"""Instants on the clock that a report's other times are on: a log's if there is one, or else UTC."""

from datetime import datetime, timedelta

from ckpttrace import units
from ckpttrace.diagnosis.report import Report


def known_times(report: Report) -> list[tuple[float, str]]:
    """The starts of the recordings and checkpoints in order, in seconds since 1970 and as they are shown."""
    recorded = [(each.start_s, each.start) for each in report.recordings]
    return sorted(recorded + [(c.start_s, c.start) for c in report.checkpoints if c.start_s and c.start])


def clock(report: Report, epoch_s: float, zone: bool = False) -> str:
    """The time of day, with its date or zone if the inputs have more than one. --at reads this form."""
    if not (known := known_times(report)):
        return units.UNKNOWN

    def shown(at_s: float) -> str:
        start_s, start = min(known, key=lambda pair: abs(pair[0] - at_s))
        return units.moment((datetime.fromisoformat(start) + timedelta(seconds=at_s - start_s)).isoformat())

    last_s = max([known[-1][0], epoch_s, *(each.start_s + each.seconds for each in report.recordings)])
    day, time, *named = shown(epoch_s).split()
    dated = units.day(known[0][1]) != shown(last_s).split()[0]
    return " ".join([*[day] * dated, time, *named * (zone or len({start[-6:] for _, start in known}) > 1)])
