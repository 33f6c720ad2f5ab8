"""What the kernel had a task wait for, from the scheduler's status and the names on its stack.

Names differ between kernels and are lost to inlining. So a stack that matches nothing has no reason, and
its innermost function is shown in place of one.
"""

from functools import lru_cache

from ckpttrace.trace.kinds import Status

CPU, QUOTA, RECLAIM, SWAP = "cpu", "cpu-quota", "reclaim", "swap"
FROZEN, THROTTLED = "frozen-filesystem", "dirty-throttling"

_OF_STATUS: dict[int, str] = {
    Status.RUNNABLE: CPU,
    Status.OVER_QUOTA: QUOTA,
    Status.RECLAIMING: RECLAIM,
    Status.STOPPED: "stopped",
}
# The first reason counts for which some function's name holds one of the parts.
_OF_STACK = {
    SWAP: ("do_swap_page", "swapin"),
    RECLAIM: ("over_high", "try_to_free", "reclaim_throttle", "alloc_pages_slowpath", "mem_cgroup_oom"),
    THROTTLED: ("balance_dirty_pages",),
    FROZEN: ("sb_start_write", "percpu_rwsem_wait"),
    "journal-commit": ("jbd2_", "xlog_", "xfs_log_", "btrfs_sync_log", "wait_for_commit"),
    "writeback-throttling": ("wbt_wait", "rq_qos_wait"),
    "request-queue": ("blk_mq_get_tag",),
    "cache-flush": ("blkdev_issue_flush",),
    "page-writeback": ("wait_writeback", "wait_on_page_writeback", "fdatawait", "wait_stable"),
    "page-read": ("filemap_read", "filemap_get_pages", "filemap_fault"),
    "direct-io": ("iomap_dio", "blk_io_schedule"),
}


@lru_cache(4096)
def reason(status: int, stack: tuple[str, ...]) -> str | None:
    """None for a task that runs, and for a sleep with no stack."""
    known = (word for word, parts in _OF_STACK.items() if any(p in name for name in stack for p in parts))
    return _OF_STATUS.get(status) or next(known, stack[0] if stack else None)
