"""Read the checkpoint totals of pg_stat_checkpointer or pg_stat_bgwriter, as psql prints them."""

import re
from dataclasses import dataclass

from ckpttrace.errors import Problem

# Each total's column in pg_stat_checkpointer, and in pg_stat_bgwriter before PostgreSQL 17.
_COLUMNS = {
    "timed": ("num_timed", "checkpoints_timed"),
    "requested": ("num_requested", "checkpoints_req"),
    "done": ("num_done",),
    "restartpoints": ("restartpoints_done",),
    "write_ms": ("write_time", "checkpoint_write_time"),
    "sync_ms": ("sync_time", "checkpoint_sync_time"),
    "buffers": ("buffers_written", "buffers_checkpoint"),
    "cleaned": ("buffers_clean",),
    "by_backends": ("buffers_backend",),
}
_SEPARATOR = re.compile("[|│\t,;]")
_EDGES = " >|│"
# `\pset numericlocale` puts commas between thousands.
_NUMBER = re.compile(r"(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,19})(?:\.\d+)?(?:e\+\d\d)?", re.A)


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """The totals since `stats_reset`. `timed` also counts the checkpoints that an idle server skipped.

    So the means are lower bounds before PostgreSQL 18. `backend_share` is the backends' part of all buffer
    writes, and includes the pages by which they extended tables.
    """

    view: str
    timed: int
    requested: int
    restartpoints: int | None
    mean_write_s: float | None
    mean_sync_s: float | None
    mean_buffers: float | None
    backend_share: float | None


def read_statistics(name: str, text: str) -> Statistics | None:
    """The last row of either view in `text`, whether aligned, expanded, unaligned or CSV."""
    cells = _cells(text)
    found = {key: cells[column] for key, columns in _COLUMNS.items() for column in columns if column in cells}
    if not {"timed", "requested"} <= found.keys():
        if {"buffers_clean", "maxwritten_clean"} <= cells.keys():
            raise Problem(
                f"{name}: is pg_stat_bgwriter of PostgreSQL 17 or later, which has no checkpoints",
                "give the output of SELECT * FROM pg_stat_checkpointer, or better the server's log",
            )
        return None
    count = found.get("done", found["timed"] + found["requested"]) + found.get("restartpoints", 0)

    def mean(key: str, unit: int = 1) -> float | None:
        return found[key] / unit / count if key in found and count else None

    writers = [found.get(key) for key in ("buffers", "cleaned", "by_backends")]
    written = 0 if None in writers else sum(filter(None, writers))
    return Statistics(
        view="pg_stat_checkpointer" if "num_timed" in cells else "pg_stat_bgwriter",
        timed=int(found["timed"]),
        requested=int(found["requested"]),
        restartpoints=int(found["restartpoints"]) if "restartpoints" in found else None,
        mean_write_s=mean("write_ms", 1000),
        mean_sync_s=mean("sync_ms", 1000),
        mean_buffers=mean("buffers"),
        backend_share=found["by_backends"] / written if written else None,
    )


def _cells(text: str) -> dict[str, float]:
    """The numbers by their column's name. A later row replaces an earlier one."""
    known = {column for columns in _COLUMNS.values() for column in columns} | {"maxwritten_clean"}
    found: dict[str, float] = {}
    header: list[str] = []
    for line in text.splitlines():
        separator = _SEPARATOR.search(line := line.strip(_EDGES))
        row = [cell.strip(' "') for cell in line.split(separator[0])] if separator else []
        if len(known.intersection(row)) > 1:
            header = row
            continue
        pairs = [(row[0], row[1])] if len(row) == 2 and row[0] in known else zip(header, row, strict=False)
        found |= {key: float(value.replace(",", "")) for key, value in pairs if _NUMBER.fullmatch(value)}
    return found
