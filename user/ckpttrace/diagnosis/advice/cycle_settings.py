"""Proposals for the settings that make the cycle and its WAL."""

import math
from statistics import fmean

from ckpttrace import units
from ckpttrace.diagnosis.advice.server import Server
from ckpttrace.diagnosis.advice.types import Proposal
from ckpttrace.postgres.cycles.forecast import Cycles
from ckpttrace.postgres.cycles.measure import PLAIN_IMAGE
from ckpttrace.postgres.cycles.types import Interval
from ckpttrace.postgres.settings import shown_bytes, shown_seconds
from ckpttrace.postgres.waits.summary import per_transaction

# With no finding, a change is worth its price if it saves this share, and a WAL segment in each cycle.
_WORTH_SHARE, _WORTH_BYTES = 0.2, 16 << 20
# Longer cycles and recoveries than these are a decision about downtime, which is the owner's.
_LONGEST_TIMEOUT_S, _LONGEST_RECOVERY_S = 1800, 300
_TARGET = 0.9
_GIGABYTE = 1 << 30


def max_wal_size(server: Server) -> list[Proposal]:
    """Enough of it that the timer starts the checkpoints."""
    cycles = server.cycles if server.forced_by_wal and server.conditions.has("max_wal_size") else None
    if not (cycles and cycles.basis.seconds and cycles.basis.started_by == "wal"):
        return []
    longer = cycles.at(max(server.timeout_s / cycles.basis.seconds, 1))
    gain = (
        f"The timer then starts a checkpoint every {units.duration(longer.seconds)}, where WAL did every "
        f"{units.duration(cycles.basis.seconds)}. {_saving(cycles, longer)}"
    )
    return _room(server, longer, gain, f" {_recovery(cycles, longer)}") if _saves_cycles(longer) else []


def checkpoint_timeout(server: Server) -> list[Proposal]:
    """A cycle 4 or 2 times as long, if the recording shows that it pays, and the room for it."""
    cycles = server.cycles
    if not (cycles and cycles.wal_bytes and cycles.basis.started_by == "time") or server.forced_by_wal:
        return []
    for factor in (4, 2):
        longer, timeout = cycles.at(factor), round(factor * server.timeout_s)
        supported = longer.wal_bytes and factor <= 2 * len(cycles.basis.checkpoints)
        bearable = timeout <= _LONGEST_TIMEOUT_S and (longer.recovery_s or 0) <= _LONGEST_RECOVERY_S
        if supported and bearable and _worth(_written(cycles, cycles.at(1)), _written(cycles, longer)):
            price = _recovery(cycles, longer)
            proposal = server.setting(
                "checkpoint_timeout", shown_seconds(timeout), _saving(cycles, longer), price
            )
            return [proposal, *_room(server, longer, "WAL then does not cut that cycle short.", "")]
    return []


def wal_compression(server: Server) -> list[Proposal]:
    conditions = server.conditions
    if conditions.settings.get("wal_compression") != "off" or not (rates := _image_rates(server)):
        return []
    wal, images, share = rates
    # Rows and keys compress to about half, and random bytes not at all.
    if not _worth(wal * server.timeout_s, wal * server.timeout_s * (1 - share / 2)):
        return []
    gain = (
        f"Page images are {units.percent(share)} of the WAL, or {_rate(share * wal)}. If they compress to "
        f"half, WAL falls by {units.percent(share / 2)}."
    )
    price = f"Clients spend CPU on {units.count(images)} images a second."
    if conditions.has("lz4"):
        return [server.setting("wal_compression", "lz4", gain, f"{price} A build without lz4 takes pglz.")]
    return [server.setting("wal_compression", "on", gain, price)]


def completion_target(server: Server) -> list[Proposal]:
    target = server.conditions.amount("checkpoint_completion_target") or _TARGET
    paced = [c for c in server.traced if c.paced and c.complete and c.io and c.phases and c.phases.napping_s]
    written = fmean([each.io.written_bytes for each in paced if each.io] or [0])
    if not _worth(written, written * target / _TARGET):
        return []
    rate = written / fmean(each.write_s or 0 for each in paced)
    gain = f"A checkpoint then writes at {_rate(rate * target / _TARGET)}, where it wrote at {_rate(rate)}."
    price = f"A crash replays up to {units.percent((1 + _TARGET) / (1 + target) - 1)} more WAL."
    if server.forced_by_wal:
        price += " With the same max_wal_size, checkpoints come that much sooner."
    return [server.setting("checkpoint_completion_target", str(_TARGET), gain, price)]


def _image_rates(server: Server) -> tuple[float, float, float] | None:
    """WAL's bytes and page images in a second, and the images' share: of whole cycles, or else of all."""
    cycles, recording = server.cycles, server.recording
    if cycles and cycles.wal_bytes and (seconds := cycles.basis.seconds) and cycles.basis.image_share:
        return cycles.wal_bytes / seconds, (cycles.at(1).page_images or 0) / seconds, cycles.basis.image_share
    if not (server.seen and recording and (waits := recording.waits) and waits.wal_bytes_per_transaction):
        return None
    wal = recording.wal.volume_bytes / recording.seconds
    per_byte = (waits.page_images_per_transaction or 0) / waits.wal_bytes_per_transaction
    share, samples = per_byte * PLAIN_IMAGE[1] * server.seen.page_bytes, server.seen.samples
    if (measured := per_transaction(samples, samples.image_bytes, server.seen.busy)) is not None:
        share = measured / waits.wal_bytes_per_transaction
    return wal, wal * per_byte, min(share, 1)


def _saves_cycles(longer: Interval) -> bool:
    return longer.factor * (1 - _WORTH_SHARE) >= 1


def _worth(before: float, after: float) -> bool:
    return before - after >= max(_WORTH_SHARE * before, _WORTH_BYTES)


def _written(cycles: Cycles, interval: Interval) -> float:
    """The bytes of WAL and pages in the time of one recorded cycle."""
    return ((interval.wal_bytes or 0) + (interval.pages_written or 0) * cycles.page_bytes) / interval.factor


def _room(server: Server, longer: Interval, gain: str, price: str) -> list[Proposal]:
    needed = math.ceil((longer.max_wal_size_bytes or 0) / _GIGABYTE) * _GIGABYTE
    if needed <= (server.conditions.amount("max_wal_size") or 0):
        return []
    room = f"pg_wal can grow to {units.size(needed)}, so check its free space.{price}"
    return [server.setting("max_wal_size", shown_bytes(needed), gain, room)]


def _saving(cycles: Cycles, longer: Interval) -> str:
    now = cycles.at(1)
    if not (now.wal_bytes and now.seconds and longer.seconds):
        return ""
    before = now.wal_bytes / now.seconds
    if longer.wal_bytes is None or not (now.pages_written and longer.pages_written):
        least = longer.low.wal_bytes if longer.low else None
        return f"WAL is {_rate(before)}, and falls by up to {_fall(now.wal_bytes, least, longer)}."
    pages = _fall(now.pages_written, longer.pages_written, longer)
    return (
        f"{'By extrapolation, ' * longer.extrapolated}WAL falls from {_rate(before)} to "
        f"{_rate(longer.wal_bytes / longer.seconds)}, and page writes by {pages}."
    )


def _fall(before: int, after: int | None, longer: Interval) -> str:
    return units.percent(None if after is None else max(1 - after / longer.factor / before, 0))


def _recovery(cycles: Cycles, longer: Interval) -> str:
    now = cycles.at(1)
    if longer.wal_bytes is None or longer.recovery_s is None:
        most = longer.high.wal_bytes if longer.high else None
        return (
            f"A cycle to replay after a crash grows from {units.size(now.wal_bytes)} to at most "
            f"{units.size(most)}."
        )
    return (
        f"A cycle to replay after a crash grows from {units.size(now.wal_bytes)} to "
        f"{units.size(longer.wal_bytes)}, which takes about {units.duration(longer.recovery_s)}."
    )


def _rate(bytes_per_s: float) -> str:
    return f"{units.size(bytes_per_s)}/s"
