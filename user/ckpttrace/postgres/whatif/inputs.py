"""What the what-if knows about a checkpoint, beyond what the kernel saw."""

from dataclasses import dataclass

from ckpttrace.kernel.whatif.inputs import Pages, Recorded
from ckpttrace.trace.packed import PackedField


@dataclass(frozen=True, kw_only=True)
class CheckpointPages(Pages):
    """The checkpointer's page writes, with the keys that PostgreSQL orders them by.

    `tablespace` is numbered from 0, and is -1 for a page that belongs to no relation. `rank` is the file's
    place in PostgreSQL's sort. That sort ignores the database, so two files can have the same rank.
    `buffer` is the shared buffer's id, or -1 if it is not known.
    """

    rank: PackedField = PackedField()
    tablespace: PackedField = PackedField()
    buffer: PackedField = PackedField()


@dataclass(frozen=True, kw_only=True)
class RecordedCheckpoint(Recorded):
    pages: CheckpointPages
