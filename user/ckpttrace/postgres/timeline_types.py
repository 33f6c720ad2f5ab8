"""A recording in equal steps of time, thinned so that the worst of each step is kept."""

from dataclasses import dataclass

from ckpttrace.kernel.types import DeviceSteps, Distribution


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """Item i of each list is for the `step_s` seconds from `start_s + i * step_s`.

    `wal_flush_max_s` is the whole duration of the slowest flush under way in the step, and the mean is
    of those that began in it. `backlog_bytes` is the peak of what checkpoints had written and the kernel
    had not yet sent; it is null if no block device was traced or events were lost.
    """

    start_s: float
    step_s: float
    checkpoint_bytes: list[int]
    backlog_bytes: list[int] | None
    wal_bytes: list[int]
    wal_flush_mean_s: list[float | None]
    wal_flush_max_s: list[float | None]
    lost_events: list[int]
    devices: list[DeviceSteps]
    distributions: list[Distribution]
