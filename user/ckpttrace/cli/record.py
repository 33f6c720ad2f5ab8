"""`ckpttrace record`: trace a running server into a file."""

import argparse
from contextlib import closing
from dataclasses import replace

from ckpttrace.cli.capture_options import (
    UNITS_HELP,
    add_cluster_options,
    add_source_options,
    byte_size,
    chosen_target,
    positive,
    probe_options,
    refuse_with_directories,
    seconds,
    sql_options,
)
from ckpttrace.errors import UsageProblem
from ckpttrace.record.accounts import caller
from ckpttrace.record.free_space import MIN_FREE_DEFAULT
from ckpttrace.record.output import Stream, TraceFile
from ckpttrace.record.recording import DEFAULT_OUTPUT, Plan, record


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "sudo ckpttrace record [-D DATADIR | -p PID | --dir DIR] [options] [-- COMMAND...]"
    parser.epilog = (
        f"{UNITS_HELP} Exit status: 0 done, 1 the recording, COMMAND or CHECKPOINT failed, 2 wrong usage."
    )

    add_cluster_options(parser)

    add = parser.add_argument_group("when to stop (whichever comes first; default: on Ctrl-C)").add_argument
    add("-d", "--duration", type=seconds, metavar="SECONDS", help="after this long: 90, 10m, 1h")
    add("--checkpoints", type=positive, metavar="N", help="after N checkpoints seen from start to end")
    add(
        "--max-size",
        type=byte_size,
        metavar="SIZE",
        help="at this trace size, leaving COMMAND to finish (default 1G; 0: no limit)",
    )
    add(
        "--min-free",
        type=byte_size,
        metavar="SIZE",
        help=f"when the trace's filesystem has less free (default {MIN_FREE_DEFAULT})",
    )
    add(
        "command",
        nargs=argparse.REMAINDER,
        metavar="-- COMMAND",
        help="when it ends. It runs as the user who called sudo, and the progress lines of pgbench -P "
        "and sysbench go into the trace",
    )

    add = parser.add_argument_group("forcing a checkpoint").add_argument
    add(
        "--force-checkpoint",
        action="store_true",
        help="issue one CHECKPOINT, which is unpaced. Without -d or --checkpoints it follows "
        "COMMAND, if any, and its end stops the recording",
    )
    add(
        "--force-at",
        type=seconds,
        metavar="SECONDS",
        help="issue it this far into the recording; implies --force-checkpoint",
    )

    add = parser.add_argument_group("the trace").add_argument
    add("-o", "--output", default=DEFAULT_OUTPUT, metavar="FILE", help="default %(default)s; - for stdout")
    add(
        "--overwrite",
        action="store_true",
        help="replace FILE instead of keeping it as FILE.old, FILE.old.2 and so on",
    )
    add(
        "--remark",
        action="append",
        default=[],
        metavar="TEXT",
        help="a sentence for the report to show; may be repeated",
    )

    add_source_options(parser)


def plan_of(args: argparse.Namespace) -> Plan:
    """The options as a plan. Raises UsageProblem if they contradict each other."""
    refuse_with_directories(args, "checkpoints", "force_checkpoint", "force_at")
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
        recorder=replace(
            probe_options(args),
            seconds=args.duration,
            checkpoints=args.checkpoints,
            max_size=args.max_size,
            min_free=args.min_free,
        ),
        sql=sql_options(args),
        command=tuple(args.command[1:]),
        remarks=tuple(args.remark),
        force=force,
        force_at_s=args.force_at,
    )


def run(args: argparse.Namespace) -> int:
    plan = plan_of(args)
    target = chosen_target(args)
    user = caller()
    output: Stream | TraceFile
    output = Stream() if args.output == "-" else TraceFile(args.output, user, args.overwrite)
    with closing(output):
        record(target, output, user, plan)
    return 0
