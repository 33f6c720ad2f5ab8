"""The slowest calls, each as a mark on the timeline and an entry that opens."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckpttrace.model.report import Report
from ckpttrace.render.html.blocks import Block
from ckpttrace.render.html.timelines import Mark
from ckpttrace.render.prose.checkpoints import sync_time
from ckpttrace.render.widgets import paragraph

_MOST = 30


@dataclass(frozen=True)
class Entry:
    mark: Mark
    blocks: Sequence[Block]


def slowest(report: Report) -> list[Entry]:
    """Slowest first."""
    syncs = [(c, s) for c in report.checkpoints for s in c.slowest_syncs if s.start_s is not None]
    syncs.sort(key=lambda pair: -pair[1].seconds)
    return [
        Entry(
            Mark(s.start_s or 0, s.seconds, f"fsync of {s.name}: {sync_time(s)}", f"slow-{index}"),
            [paragraph(f"In {c.kind} {c.number}, on {s.path}.")],
        )
        for index, (c, s) in enumerate(syncs[:_MOST])
    ]
