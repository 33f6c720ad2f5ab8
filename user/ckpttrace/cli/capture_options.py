"""Options that `record`, `top` and `watch` share."""

import argparse
import math
import re

from ckpttrace.record.accounts import caller
from ckpttrace.record.cluster import Cluster, find_cluster
from ckpttrace.record.preflight import require_btf, require_root
from ckpttrace.record.recorder import RecorderOptions
from ckpttrace.record.sql.link import SqlOptions

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}


def byte_size(text: str) -> int:
    """Bytes from 4096, 64k, 1.5GB or 8MiB. Units are powers of 1024, as in PostgreSQL."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(?:i?b)?|b)?", text.lower())
    if match:
        whole, _, fraction = match[1].partition(".")
        count: int = (int(whole + fraction) << 10 * " kmgt".index(match[2] or " ")) // 10 ** len(fraction)
        if count < 1 << 63 and (count or not float(match[1])):
            return count
    raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500M or 2G")


def ring_size(text: str) -> int:
    count = byte_size(text)
    if not 4096 <= count <= 1 << 30 or count & (count - 1):
        raise argparse.ArgumentTypeError(f"{text!r} is not a power of two from 4k to 1G, such as 32M")
    return count


def seconds(text: str) -> float:
    """Seconds from 90, 250ms, 2.5s, 10m or 1h."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+) ?(ms|s|m|min|h)?", text)
    value = float(match[1]) * _SECONDS[match[2] or "s"] if match else math.nan
    if not 0.001 <= value <= 1e9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time above zero, such as 90, 10m or 1h")
    return value


def positive(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    which = parser.add_argument_group("which cluster (default: the only one running)")
    add = which.add_mutually_exclusive_group().add_argument
    add("-D", "--pgdata", metavar="DATADIR", help="its data directory")
    add("-p", "--pid", type=positive, help="any of its processes")


def add_source_options(parser: argparse.ArgumentParser) -> None:
    sql = parser.add_argument_group("SQL (default: PG* variables, or else as the server's owner)")
    add = sql.add_mutually_exclusive_group().add_argument
    add("--dsn", help="a libpq connection string or URI")
    add("--no-sql", action="store_true", help="never connect: no table names, settings or wait events")

    add = parser.add_argument_group("probes").add_argument
    add("--ring-size", type=ring_size, metavar="SIZE", help="the kernel's event buffer (default 8M)")
    add("--no-usdt", action="store_true", help="use uprobes even if the server has USDT probes")
    add("--verbose", action="store_true", help="show libbpf's messages")


def chosen_cluster(args: argparse.Namespace) -> Cluster:
    """The cluster to trace, once it is clear that this process can trace at all."""
    require_root()
    require_btf()
    return find_cluster(args.pgdata, args.pid)


def probe_options(args: argparse.Namespace) -> RecorderOptions:
    return RecorderOptions(ring_size=args.ring_size, no_usdt=args.no_usdt, verbose=args.verbose)


def sql_options(args: argparse.Namespace) -> SqlOptions | None:
    return None if args.no_sql else SqlOptions(dsn=args.dsn, caller=caller())
