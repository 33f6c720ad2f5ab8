"""The server's settings, as they stood at a time."""

from ckpttrace.trace.reader import Trace

_MEMORY = [("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10)]
_TIME = [("d", 86400), ("h", 3600), ("min", 60), ("s", 1)]
# Nearly every server has pages of this size. A log does not say.
USUAL_PAGE_BYTES = 8192
# For each setting: the unit of the server's variable (None for blocks), and the units that SHOW uses.
_UNITS: dict[str, tuple[int | None, list[tuple[str, int]]]] = {
    "checkpoint_timeout": (1, _TIME),
    "checkpoint_flush_after": (None, _MEMORY),
    "bgwriter_flush_after": (None, _MEMORY),
    "backend_flush_after": (None, _MEMORY),
    "shared_buffers": (None, _MEMORY),
    "max_wal_size": (1 << 20, _MEMORY),
}
_SWITCHES = {"fsync", "full_page_writes", "checkpoint_sort"}


def settings_at(trace: Trace, time: int) -> dict[str, str]:
    """Settings as SHOW gives them. Without SQL there are only the few that the recorder read from memory."""
    variables = trace.snapshot_at(time).server.variables or trace.snapshots[0].server.variables
    notes = [note for note in trace.notes("server") if isinstance(note.get("settings"), dict)]
    note = next((note for note in reversed(notes) if note["time"] <= time), notes[0] if notes else None)
    through_sql = {name: str(value) for name, value in note["settings"].items()} if note else {}
    block = _block(f"{variables.get('block_size', 0):g}")
    return {name: _shown(name, value, block) for name, value in variables.items()} | through_sql


def page_bytes(trace: Trace) -> int:
    return _block(settings_at(trace, trace.start).get("block_size", ""))


def _block(size: str) -> int:
    return int(size) if size in {str(1024 << shift) for shift in range(6)} else USUAL_PAGE_BYTES


def _shown(name: str, value: float, block: int) -> str:
    if name in _SWITCHES:
        return "on" if value else "off"
    if name not in _UNITS or not value:
        return f"{value:g}"
    unit, units = _UNITS[name]
    return _in_units(int(value) * (unit or block), units)


def shown_bytes(amount: int) -> str:
    """Whole kilobytes as SHOW gives them."""
    return _in_units(amount, _MEMORY) if amount else "0"


def shown_seconds(amount: int) -> str:
    return _in_units(amount, _TIME)


def _in_units(amount: int, units: list[tuple[str, int]]) -> str:
    return next(f"{amount // size}{word}" for word, size in units if amount % size == 0)
