"""Bound the work that logs can cause, so that a flood of lines is refused in seconds and never hangs."""

from ckpttrace.errors import Problem

# A line takes tens of microseconds to read. Where fewer than one in this many bytes needs reading, the time
# follows the log's size, and there is no limit.
CROWDED_BYTES = 1000
MOST_CROWDED_LINES = 1_000_000
# A real line is compared with a handful of others: those of the same moment.
_FREE_COMPARISONS, _COMPARISONS_FOR_EACH = 5_000_000, 100


def is_crowded(lines: int, size: int) -> bool:
    return lines * CROWDED_BYTES > size


class CrowdedLines:
    """Counts the lines that were read in the crowded parts of all the logs of one report."""

    def __init__(self) -> None:
        self.count = 0

    def check(self, name: str, ahead: int = 0) -> None:
        """Refuse the log `name` if those lines, and some seen `ahead`, are past the limit."""
        if self.count + ahead > MOST_CROWDED_LINES:
            raise Problem(
                f"{name}: the logs have over {MOST_CROWDED_LINES:,} lines about checkpoints, errors or slow "
                "statements in close succession, which is the limit",
                "give a shorter part, or drop the flooding line: zgrep -v TEXT FILE | ckpttrace report -",
            )


class Comparisons:
    """Counts the comparisons among some `lines`. They grow with the square of those that share a time."""

    def __init__(self, lines: int) -> None:
        self._left = _FREE_COMPARISONS + _COMPARISONS_FOR_EACH * lines

    def spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise Problem(
                "thousands of the logs' checkpoints are at the same time, or have none, which is past the "
                "limit for matching them up",
                "give the log as the server wrote it, with %m in log_line_prefix, or give a shorter part",
            )
