"""`ckpttrace record`: trace a running server into a file."""

import argparse
import math
import re
from contextlib import closing

from ckpttrace.capture.accounts import caller
from ckpttrace.capture.cluster import find_cluster
from ckpttrace.capture.output import Stream, TraceFile
from ckpttrace.capture.preflight import require_btf, require_root
from ckpttrace.capture.recorder import RecorderOptions
from ckpttrace.capture.recording import DEFAULT_OUTPUT, Plan, record
from ckpttrace.capture.sql.link import SqlOptions
from ckpttrace.errors import UsageProblem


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
    """Seconds from 90, 2.5s, 10m or 1h."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+) ?(s|m|min|h)?", text)
    value = float(match[1]) * {"m": 60, "min": 60, "h": 3600}.get(match[2], 1) if match else math.nan
    if not 0.001 <= value <= 1e9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time above zero, such as 90, 10m or 1h")
    return value


def positive(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "sudo ckpttrace record [-D DATADIR | -p PID] [options] [-- COMMAND...]"
    parser.epilog = "Exit status: 0 done, 1 the recording, COMMAND or CHECKPOINT failed, 2 wrong usage."

    which = parser.add_argument_group("which cluster (default: the only one running)")
    add = which.add_mutually_exclusive_group().add_argument
    add("-D", "--pgdata", metavar="DATADIR", help="its data directory")
    add("-p", "--pid", type=positive, help="any of its processes")

    add = parser.add_argument_group("when to stop (default: on Ctrl-C)").add_argument
    add("-d", "--duration", type=seconds, metavar="SECONDS", help="after this long: 90, 10m, 1h")
    add("--checkpoints", type=positive, metavar="N", help="after N checkpoints seen from start to end")
    add("--max-size", type=byte_size, metavar="SIZE", help="at this trace size (default 1G; 0: no limit)")
    add("--min-free", type=byte_size, metavar="SIZE", help="when the disk has less free (default 256M)")
    add("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="when it ends; runs as sudo's caller")

    add = parser.add_argument_group("forcing a checkpoint").add_argument
    add(
        "--force-checkpoint",
        action="store_true",
        help="issue one CHECKPOINT, which is unpaced. Without -d or --checkpoints it follows "
        "COMMAND, if any, and its end stops the recording",
    )
    add("--force-at", type=seconds, metavar="SECONDS", help="issue it this far into the recording")

    add = parser.add_argument_group("the trace").add_argument
    add("-o", "--output", default=DEFAULT_OUTPUT, metavar="FILE", help="default %(default)s; - for stdout")
    add("--overwrite", action="store_true", help="replace FILE instead of keeping it as FILE.old")
    add("--remark", action="append", default=[], metavar="TEXT", help="a sentence for the report to show")

    sql = parser.add_argument_group("SQL (default: PG* variables, or else as the server's owner)")
    add = sql.add_mutually_exclusive_group().add_argument
    add("--dsn", help="a libpq connection string or URI")
    add("--no-sql", action="store_true", help="never connect: no table names, settings or wait events")

    add = parser.add_argument_group("probes").add_argument
    add("--ring-size", type=ring_size, metavar="SIZE", help="the kernel's event buffer (default 8M)")
    add("--no-usdt", action="store_true", help="use uprobes even if the server has USDT probes")
    add("--verbose", action="store_true", help="show libbpf's messages")


def plan_of(args: argparse.Namespace) -> Plan:
    """The options as a plan. Raises UsageProblem if they contradict each other."""
    force = args.force_checkpoint or args.force_at is not None
    if force and args.no_sql:
        raise UsageProblem(
            "forcing a checkpoint needs SQL, which --no-sql turns off",
            "leave out one of them, or run CHECKPOINT yourself while recording",
        )
    if args.force_at and args.duration and args.force_at >= args.duration:
        raise UsageProblem("--force-at falls after the end set by -d", "lower it, or record for longer")
    if args.command and args.command[0] != "--":
        raise UsageProblem(
            f"unexpected argument {args.command[0]!r}",
            "name the cluster with -D, the trace with -o, and put a command after --",
        )
    if args.command == ["--"]:
        raise UsageProblem("no command follows --", "for example: -- pgbench -T 60 -P 1")
    if not args.output:
        raise UsageProblem("-o is empty", "name a file, or - for standard output")
    return Plan(
        recorder=RecorderOptions(
            seconds=args.duration,
            checkpoints=args.checkpoints,
            max_size=args.max_size,
            min_free=args.min_free,
            ring_size=args.ring_size,
            no_usdt=args.no_usdt,
            verbose=args.verbose,
        ),
        sql=None if args.no_sql else SqlOptions(dsn=args.dsn, caller=caller()),
        command=tuple(args.command[1:]),
        remarks=tuple(args.remark),
        force=force,
        force_at_s=args.force_at,
    )


def run(args: argparse.Namespace) -> int:
    plan = plan_of(args)
    require_root()
    require_btf()
    cluster = find_cluster(args.pgdata, args.pid)
    user = caller()
    output: Stream | TraceFile
    output = Stream() if args.output == "-" else TraceFile(args.output, user, args.overwrite)
    with closing(output):
        record(cluster, output, user, plan)
    return 0
