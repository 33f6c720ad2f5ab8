"""Write a checkpoint or a flush as a job and two I/O logs that stock fio runs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ckpttrace import units
from ckpttrace.kernel.replay.plan import Plan
from ckpttrace.kernel.replay.steps import Step, Variant, steps

_CHUNK = 1 << 20
_CHECKPOINT = """\
; - sync_file_range. The pages wait for the kernel's flusher or the fsync, as with checkpoint_flush_after = 0.
; - a schedule. The naps keep their recorded lengths, and do not shrink on a slower disk.
; - other processes. No commits run beside it, and the pages that backends had left are written first."""
_FLUSH = """\
; - sync_file_range. The pages wait for the kernel's flusher or the fsync.
; - a schedule. The pauses keep their recorded lengths, and do not shrink on a slower disk.
; - other processes. No small writer syncs beside it."""
_JOB = """\
; {what} of {pages} in {files}.
; Copy this folder to the disk under test, and run in it: fio {unit}.fio
; It needs fio 3.31 or later, for the time stamps in its logs.
; It creates {size} of files named scratch.*, which you remove afterwards.
;
; An I/O log cannot express:
{lacking}
; `ckpttrace replay` does all three.

[global]
ioengine=psync
rw=write
bs={chunk}
fadvise_hint=0

[prepare]
read_iolog=prepare.iolog
invalidate=1

[{unit}]
stonewall
read_iolog={unit}.iolog
invalidate=0
direct={direct}
"""

# The microsecond at which it is due, the file, and what is done to it.
Action = tuple[int, int, str]


def export_fio(folder: Path, plan: Plan) -> None:
    folder.mkdir()
    checkpoint = plan.unit == "checkpoint"
    job = _JOB.format(
        what="A PostgreSQL checkpoint" if checkpoint else "A flush",
        lacking=_CHECKPOINT if checkpoint else _FLUSH,
        unit=plan.unit,
        pages=units.plural(plan.pages, "page"),
        files=units.plural(len(plan.sizes), "file"),
        size=units.size(int(plan.sizes.sum())),
        chunk=max(_CHUNK, int(plan.writes.bytes.max())),
        direct=int(plan.direct),
    )
    (folder / f"{plan.unit}.fio").write_text(job)
    for name, actions in (("prepare", _prepare(plan)), (plan.unit, _recorded(plan))):
        with (folder / f"{name}.iolog").open("w") as log:
            log.writelines(f"{line}\n" for line in _lines(len(plan.sizes), actions))


def _prepare(plan: Plan) -> Iterator[Action]:
    for file, size in enumerate(plan.sizes.tolist()):
        yield from ((0, file, f"write {at} {min(size - at, _CHUNK)}") for at in range(0, size, _CHUNK))
        # Opening a file again drops it from the page cache.
        yield from ((0, file, action) for action in ("sync 0 0", "close", "open"))


def _recorded(plan: Plan) -> Iterator[Action]:
    for file, offset, size in plan.inherited.rows("file", "offset", "bytes"):
        for at in range(offset, offset + size, plan.page_bytes):
            yield 0, file, f"write {at} {min(offset + size - at, plan.page_bytes)}"
    due = 0
    for step, file, offset, size in steps(plan, Variant("recorded", "recorded", 0)).rows():
        if step == Step.WAIT:
            due = offset // 1000
        else:
            yield due, file, f"write {offset} {size}" if step == Step.WRITE else "sync 0 0"


def _lines(files: int, actions: Iterable[Action]) -> Iterator[str]:
    """One file is open at a time, since there can be thousands. fio takes a time stamp of 0 for none."""
    yield "fio version 3 iolog"
    yield from (f"1 scratch.{file} add" for file in range(files))
    opened, stamp = None, 1
    for due, file, action in actions:
        stamp = due + 1
        if file != opened:
            yield from [f"{stamp} scratch.{opened} close"] * (opened is not None)
            yield f"{stamp} scratch.{file} open"
            opened = file
        yield f"{stamp} scratch.{file} {action}"
    yield f"{stamp} scratch.{opened} close"
