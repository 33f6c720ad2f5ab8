"""One second of a trace that is still being recorded, measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ckpttrace.diagnosis.types import Holder
from ckpttrace.directory.names import path_of, program_of
from ckpttrace.postgres.relations import Names
from ckpttrace.record.live.held import HeldTrace
from ckpttrace.record.live.types import LiveCheckpoint
from ckpttrace.trace.kinds import Role
from ckpttrace.trace.table import Table


@dataclass(frozen=True, kw_only=True)
class Step:
    """What arrived since the step before. `trace` gives the clock.

    `operations` has rows with `time` and `duration` for each of `types.OPERATIONS` that applies. `writes` are
    the checkpointer's calls on data files, or with --dir everyone's, and `requests` are anyone's writes, or
    None without a block device. `sql` are the notes of SQL samples, and `failed` are the failed calls.
    """

    trace: HeldTrace
    events: int
    lost: int
    operations: dict[str, Table]
    writes: Table
    requests: Table | None
    unreturned: Table
    failed: Table
    ended: list[LiveCheckpoint]
    sql: list[dict[str, Any]]
    stalled_s: float
    holder: Holder | None
    stalled_by_holder: dict[str, float] | None

    @property
    def of_directories(self) -> bool:
        return self.trace.snapshots[0].of_directories

    def name_of(self, file: int) -> str:
        return path_of(self.trace, file) if self.of_directories else self._names[file].name

    def caller(self, call: Table) -> str:
        """The role of whoever made the one `call`, or with --dir its program."""
        return (
            program_of(self.trace, int(call.tid[0])) if self.of_directories else Role.word(int(call.role[0]))
        )

    @cached_property
    def _names(self) -> Names:
        return Names(self.trace)
