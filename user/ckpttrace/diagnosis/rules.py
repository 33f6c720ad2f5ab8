"""The list of causes, and the three functions that each cause's module provides."""

from collections.abc import Iterable
from typing import Protocol

from ckpttrace.diagnosis.causes import (
    backend_writes,
    device_limit,
    dirty_backlog,
    dirty_throttling,
    flush_overhead,
    frequent_checkpoints,
    full_page_writes,
    hint_bits,
    many_files,
    noisy_neighbour,
    not_checkpoint,
    scattered_writes,
    unexplained,
    waiting_for_checkpoint,
    wal_contention,
    wal_housekeeping,
)
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import Conditions, Facts
from ckpttrace.diagnosis.types import Cause


class Module(Protocol):
    def explain(self, delay: Delay) -> Explanation | None:
        """Say what part this cause had in one delay of one stall, if any."""

    def notice(self, facts: Facts) -> Iterable[Chain]:
        """Find harm that shows in no stall, because it is constant, no client ran or there is only a log."""

    def advise(self, conditions: Conditions, explanation: Explanation) -> str:
        """Say what to change and its price, where advice/ has no figures. Nothing may risk data."""


CAUSES: dict[Cause, Module] = {
    "dirty-backlog": dirty_backlog,
    "scattered-writes": scattered_writes,
    "full-page-writes": full_page_writes,
    "frequent-checkpoints": frequent_checkpoints,
    "dirty-throttling": dirty_throttling,
    "device-limit": device_limit,
    "noisy-neighbour": noisy_neighbour,
    "flush-overhead": flush_overhead,
    "wal-contention": wal_contention,
    "wal-housekeeping": wal_housekeeping,
    "backend-writes": backend_writes,
    "many-files": many_files,
    "hint-bits": hint_bits,
    "not-checkpoint": not_checkpoint,
    "waiting-for-checkpoint": waiting_for_checkpoint,
    "unexplained": unexplained,
}
