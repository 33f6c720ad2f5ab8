"""`ckpttrace watch`: a flight recorder that saves a trace when something goes wrong."""

import argparse
import re
from collections.abc import Callable
from contextlib import closing

from ckpttrace.cli.capture_options import (
    UNITS_HELP,
    add_cluster_options,
    add_source_options,
    byte_size,
    chosen_target,
    positive,
    probe_options,
    seconds,
    sql_options,
)
from ckpttrace.errors import UsageProblem
from ckpttrace.record.accounts import caller
from ckpttrace.record.free_space import MIN_FREE_DEFAULT
from ckpttrace.record.live.types import Thresholds
from ckpttrace.record.preflight import find_recorder, require_btf, require_root
from ckpttrace.record.watch.archive import Archive, FolderLimits
from ckpttrace.record.watch.every_cluster import ClusterLimits, watch_all
from ckpttrace.record.watch.flight import Coverage
from ckpttrace.record.watch.watching import WatchPlan, watch

_MAX_CLUSTERS, _FORGET_AFTER = 16, "10m"


def threshold(text: str) -> float | None:
    return None if text == "off" else seconds(text)


def address(text: str) -> tuple[str, int]:
    """The host and port from 9543, host:9543 or [::1]:9543."""
    match = re.fullmatch(r"(?:(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):)?([0-9]{1,5})", text, re.ASCII)
    if not match or int(match[3]) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 9543, 0.0.0.0:9543 or [::1]:9543")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def _option(
    group: "argparse._ArgumentGroup", name: str, kind: Callable[[str], object], default: str, text: str
) -> None:
    metavar = "SIZE" if kind is byte_size else "N" if kind is positive else "TIME"
    group.add_argument(name, type=kind, default=default, metavar=metavar, help=f"{text} (default {default})")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "sudo ckpttrace watch [-D DATADIR | -p PID | --dir DIR | --all] [-o FOLDER] [options]"
    parser.epilog = f"It runs until Ctrl-C or SIGTERM. SIGUSR1 or a storage error saves a trace. {UNITS_HELP}"
    add_cluster_options(parser)

    add = parser.add_argument_group("every cluster").add_argument
    add("--all", action="store_true", help="follow all clusters as they come and go, those in containers too")
    text = f"record at most this many at once (default {_MAX_CLUSTERS})"
    add("--max-clusters", type=positive, metavar="N", help=text)
    text = f"drop a cluster and its series once it has been down this long (default {_FORGET_AFTER})"
    add("--forget-after", type=seconds, metavar="TIME", help=text)

    group = parser.add_argument_group("triggers (a time such as 500ms or 2s, or off)")
    _option(
        group, "--slow-fsync", threshold, "2s", "an fsync of a data file lasts this long, returned or not"
    )
    _option(
        group, "--slow-wal-flush", threshold, "1s", "a write and sync of WAL last this long, returned or not"
    )
    _option(group, "--stall", threshold, "3s", "clients are stalled for this long without a break")

    group = parser.add_argument_group("what a trace covers")
    _option(group, "--before", seconds, "5m", "this long before the trigger, rounded back to a snapshot")
    _option(group, "--after", seconds, "30s", "this long after its cause has ended")
    _option(
        group,
        "--buffer",
        byte_size,
        "64M",
        "at most this much compressed trace on each side of the trigger, held in memory",
    )

    group = parser.add_argument_group("the folder of traces")
    group.add_argument(
        "-o", "--output", default="ckpttrace-traces", metavar="FOLDER", help="default %(default)s"
    )
    _option(group, "--keep", positive, "50", "remove the oldest traces beyond this many")
    _option(group, "--max-size", byte_size, "1G", "or beyond this total size; 0: no limit")
    text = f"save nothing that would leave less free on the disk (default {MIN_FREE_DEFAULT})"
    group.add_argument("--min-free", type=byte_size, metavar="SIZE", help=text)

    add = parser.add_argument_group("Prometheus metrics").add_mutually_exclusive_group().add_argument
    add(
        "--listen",
        type=address,
        default="127.0.0.1:9543",
        metavar="[ADDRESS:]PORT",
        help="serve /metrics here; a port alone is on 127.0.0.1 (default %(default)s)",
    )
    add("--no-metrics", action="store_true", help="listen on no port")
    add_source_options(parser)


def _refuse_conflicts(args: argparse.Namespace) -> None:
    if args.all:
        for name, value in {"-D": args.pgdata, "-p": args.pid, "--dir": args.directories}.items():
            if value is not None:
                raise UsageProblem(f"--all follows every cluster, so it takes no {name}", "leave one out")
        if args.dsn is not None:
            raise UsageProblem(
                "--dsn is for one server, and --all connects to each as its owner",
                "leave it out, or give that server a watch of its own with -D DATADIR",
            )
    elif args.max_clusters or args.forget_after:
        name = "--max-clusters" if args.max_clusters else "--forget-after"
        raise UsageProblem(f"{name} is only for --all", "add --all, or leave it out")


def run(args: argparse.Namespace) -> int:
    _refuse_conflicts(args)
    if args.buffer < 1 << 20:
        raise UsageProblem("--buffer is under 1M, which holds no lead-up", "give a unit, as in --buffer 64M")
    plan = WatchPlan(
        recorder=probe_options(args),
        sql=sql_options(args),
        thresholds=Thresholds(
            fsync_s=args.slow_fsync,
            wal_flush_s=None if args.directories else args.slow_wal_flush,
            stall_s=args.stall,
        ),
        span=Coverage(before_s=args.before, after_s=args.after, buffer=args.buffer),
        listen=None if args.no_metrics else args.listen,
    )
    if args.all:
        require_root()
        require_btf()
        find_recorder()
    target = None if args.all else chosen_target(args)
    limits = FolderLimits(keep=args.keep, max_size=args.max_size, min_free=args.min_free)
    with closing(Archive(args.output, caller(), limits)) as archive:
        if target:
            watch(target, archive, plan)
        else:
            most, wait_s = args.max_clusters or _MAX_CLUSTERS, args.forget_after or seconds(_FORGET_AFTER)
            watch_all(archive, plan, ClusterLimits(most=most, forget_after_s=wait_s))
    return 0
