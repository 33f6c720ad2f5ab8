"""A column that is a running total, such as pg_stat_database.xact_commit, and the rates that it gives."""

import numpy as np

from ckpttrace.throughput.formats.series import Floats, Rows

# Eight counts in random order rise seven times in a row only once in 8! = 40,320 tables.
_FEWEST_RISES = 7
_RISES_PER_RESET = 20


def is_counter(values: Floats, name: str) -> bool:
    """Whether these values, in order of time, rise, and fall only when they are reset."""
    steps = np.diff(values)
    fewest = 1 if name == "xact commit" else _FEWEST_RISES
    return int((steps > 0).sum()) >= max(fewest, _RISES_PER_RESET * int((steps < 0).sum()))


def differences(readings: Rows) -> Rows:
    """One row from each reading to the next. The time in which the counter was reset is left out."""
    rows = readings[1:].copy()
    rows["start"], rows["end"] = readings["start"][:-1], readings["start"][1:]
    rows["tps"] = np.diff(readings["tps"]) / np.diff(readings["start"])
    return rows[rows["tps"] >= 0]
