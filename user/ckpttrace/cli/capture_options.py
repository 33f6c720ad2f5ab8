"""Options that `record`, `top` and `watch` share."""

import argparse
import re

from ckpttrace.errors import UsageProblem
from ckpttrace.record.accounts import caller
from ckpttrace.record.cluster import find_cluster
from ckpttrace.record.directories import Target, find_directories
from ckpttrace.record.preflight import require_btf, require_root
from ckpttrace.record.recorder import RecorderOptions
from ckpttrace.record.sql.link import SqlOptions
from ckpttrace.units import parse_bytes, parse_seconds


def byte_size(text: str) -> int:
    count = parse_bytes(text)
    if count is None or count >= 1 << 63:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500M or 2G")
    return count


def ring_size(text: str) -> int:
    count = byte_size(text)
    if not 4096 <= count <= 1 << 30 or count & (count - 1):
        raise argparse.ArgumentTypeError(f"{text!r} is not a power of two from 4k to 1G, such as 32M")
    return count


def seconds(text: str) -> float:
    value = parse_seconds(text)
    if value is None or not 0.001 <= value <= 1e9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time above zero, such as 90, 10m or 1h")
    return value


def positive(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)


UNITS_HELP = (
    "A SIZE is bytes, or has a unit in powers of 1024: 64k, 500M, 1.5GB. "
    "A duration is seconds, or has a unit: 250ms, 90s, 10m, 1h."
)


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    which = parser.add_argument_group("which cluster (default: the only one running)")
    add = which.add_mutually_exclusive_group().add_argument
    add("-D", "--pgdata", metavar="DATADIR", help="its data directory")
    add("-p", "--pid", type=positive, help="any of its processes")
    add(
        "--dir",
        action="append",
        dest="directories",
        metavar="DIR",
        help="no cluster: trace any program that writes under DIR; may be repeated",
    )


def add_source_options(parser: argparse.ArgumentParser) -> None:
    sql = parser.add_argument_group("SQL (default: PG* variables, or else as the server's owner)")
    add = sql.add_mutually_exclusive_group().add_argument
    add(
        "--dsn",
        help="a libpq connection string or URI, used as the user who called sudo, with their ~/.pgpass",
    )
    add("--no-sql", action="store_true", help="never connect: no table names, settings or wait events")

    add = parser.add_argument_group("probes").add_argument
    add(
        "--ring-size",
        type=ring_size,
        metavar="SIZE",
        help="the kernel's event buffer, a power of two up to 1G; raise it if events are lost (default 8M)",
    )
    add("--no-usdt", action="store_true", help="use uprobes even if the server has USDT probes")
    add(
        "--no-fentry",
        action="store_true",
        help="use tracepoints on system calls even if the kernel takes fentry",
    )
    add("--verbose", action="store_true", help="show libbpf's messages")


def chosen_target(args: argparse.Namespace) -> Target:
    """What to trace, after checking that this process is root and that the kernel has BTF."""
    refuse_with_directories(args, "dsn")
    require_root()
    require_btf()
    return find_directories(args.directories) if args.directories else find_cluster(args.pgdata, args.pid)


def refuse_with_directories(args: argparse.Namespace, *options: str) -> None:
    for name in options:
        if args.directories and getattr(args, name) not in (None, False):
            raise UsageProblem(
                f"--{name.replace('_', '-')} is for PostgreSQL, and not for --dir", "leave it out"
            )


def probe_options(args: argparse.Namespace) -> RecorderOptions:
    return RecorderOptions(
        ring_size=args.ring_size, no_usdt=args.no_usdt, no_fentry=args.no_fentry, verbose=args.verbose
    )


def sql_options(args: argparse.Namespace) -> SqlOptions | None:
    return None if args.no_sql else SqlOptions(dsn=args.dsn, caller=caller())
