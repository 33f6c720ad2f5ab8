"""Pick a benchmark's progress and summary lines out of a command's output.

Each pattern matches a whole line of fixed words and numbers, so no row, query or error text gets
into a trace.
"""

import re

from ckpttrace.throughput.formats.unwrap import separated

_MAX_LINE = 512
_N = r"(?:-?[0-9]+(?:\.[0-9]+)?|-?[Nn]a[Nn])"
_SHARE = rf"(?: \({_N} ?%\))?"
_PGBENCH = [
    rf"progress: {_N} s, {_N} tps, lat {_N} ms stddev {_N}"
    rf"(?:, (?:{_N} (?:failed|skipped|retried|retries)|lag {_N} ms))*",
    r"pgbench \([0-9][0-9a-z.]*(?: \([\w .+~-]+\))?(?:, server [0-9][0-9a-z.]*(?: \([\w .+~-]+\))?)?\)",
    r"transaction type: (?:<builtin: [\w ()-]+>|multiple scripts)",
    r"query mode: (?:simple|extended|prepared)",
    rf"(?:scaling factor|partitions|maximum number of tries|number of (?:clients|threads)): {_N}",
    rf"number of (?:transactions (?:per client|actually processed|skipped|retried)|failed transactions"
    rf"|(?:serialization|deadlock) failures): {_N}(?:/{_N})?{_SHARE}",
    rf"number of transactions above the {_N} ms latency limit: {_N}/{_N}{_SHARE}",
    rf"duration: {_N} s",
    rf"(?:latency (?:average|stddev)|(?:initial|average) connection time) = {_N} ms"
    r"(?: \(including failures\))?",
    rf"rate limit schedule lag: avg {_N} \(max {_N}\) ms",
    rf"tps = {_N} \((?:without initial connection time|including reconnection times"
    r"|(?:in|ex)cluding connections establishing)\)",
]
_SYSBENCH = [
    rf"\[ *{_N}s \] thds: {_N} tps: {_N} qps: {_N} \(r/w/o: {_N}/{_N}/{_N}\) lat \(ms,{_N}%\): {_N}"
    rf" err/s:? {_N} reconn/s: {_N}",
    rf" +(?:transactions|queries): +{_N} +\({_N} per sec\.\)",
]
_KEPT = re.compile("|".join(f"(?:{pattern})" for pattern in _PGBENCH + _SYSBENCH), re.ASCII)
# A row of bare numbers could be a query's result, so it counts only after sysbench has named itself.
_SYSBENCH_BANNER = re.compile(r"sysbench [0-9]\.[0-9].*")
_SYSBENCH_ROW = re.compile(rf"{_N}(?:,{_N}){{9}}")


class BenchLines:
    """Filters one output stream, which may arrive in pieces of any size, in bounded memory."""

    def __init__(self) -> None:
        self._rest = b""
        self._sysbench = False

    def feed(self, data: bytes) -> list[str]:
        """The kept lines that `data` completes."""
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[: _MAX_LINE + 1]
        texts = (line.decode("latin-1").rstrip("\r") for line in lines if len(line) <= _MAX_LINE)
        return [part for text in texts for part in separated(text) if self._keeps(part)]

    def _keeps(self, text: str) -> bool:
        self._sysbench = self._sysbench or bool(_SYSBENCH_BANNER.fullmatch(text))
        return bool(_KEPT.fullmatch(text) or (self._sysbench and _SYSBENCH_ROW.fullmatch(text)))
