"""Sentences on the totals of pg_stat_checkpointer or pg_stat_bgwriter."""

from ckpttrace import units
from ckpttrace.diagnosis.syncs import pages_could_take
from ckpttrace.postgres.statistics import Statistics
from ckpttrace.report.prose.checkpoints import SLOW_SYNC_S


def totals(counted: Statistics) -> list[str]:
    replayed = f", and {units.plural(counted.restartpoints, 'restartpoint')}" * bool(counted.restartpoints)
    said = [
        f"{counted.view} counts {counted.timed:,} timed and {counted.requested:,} requested "
        f"checkpoints{replayed}."
    ]
    means = {"writing": counted.mean_write_s, "syncing": counted.mean_sync_s}
    if known := [
        f"{units.duration(seconds)} {verb}" for verb, seconds in means.items() if seconds is not None
    ]:
        said.append(f"On average one spent {units.listing(known)}.")
    if (write_s := counted.mean_write_s or 0) >= SLOW_SYNC_S and counted.timed > counted.requested:
        said.append(
            "Timed checkpoints spread their writes on purpose, so a long write time alone is no fault."
            if pages_could_take(write_s, counted.mean_buffers)
            else "The write time is pacing, and is as it should be: any disk takes so few buffers sooner."
        )
    if counted.backend_share is not None:
        said.append(f"Backends made {units.percent(counted.backend_share)} of the buffer writes.")
    return said
