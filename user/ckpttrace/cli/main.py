"""Pick the command, run it, and turn failures into messages and exit codes."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from ckpttrace import __version__
from ckpttrace.errors import Problem
from ckpttrace.record.sudo import NeedsRoot, run_again
from ckpttrace.text import printable_lines

# Each is a module of this package with `configure(parser)` and `run(args) -> int`.
# Only the chosen one is imported, which keeps --help quick.
COMMANDS = {
    "record": "record a running server's checkpoints, or with --dir any program's writes (needs root)",
    "top": "show a running server's checkpoints live (needs root)",
    "watch": "save a trace when a stall happens, and serve metrics (needs root)",
    "report": "explain traces, server logs and benchmark output",
    "advise": "propose settings, each with its predicted gain and price",
    "replay": "write a recorded checkpoint again on scratch files, sorted and unsorted (needs root)",
    "compare": "put two or more runs side by side",
    "export": "write a trace for Perfetto or fio, as Parquet or CSV, or without its names",
    "query": "run SQL over the events of traces",
    "doctor": "say what this host and server support, and how to fix each gap",
    "lab": "run an experiment on throwaway clusters (needs root)",
}


def build_parser(*chosen: str) -> argparse.ArgumentParser:
    """The command line, with the options of the `chosen` commands filled in."""
    parser = argparse.ArgumentParser(
        prog="ckpttrace",
        description="Trace PostgreSQL checkpoints from shared buffers to the device.",
        epilog="Start with `sudo ckpttrace record`, then `ckpttrace report`.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"ckpttrace {__version__}")
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in chosen:
            module = importlib.import_module(f"ckpttrace.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    """argparse takes no more files once an option has followed a positional, so they are added here."""
    parser = build_parser(*words[:1])
    args, rest = parser.parse_known_args(words)
    if rest and ("inputs" not in args or any(word.startswith("-") and word != "-" for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.inputs = [*args.inputs, *rest]
    return args


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # As root, write no bytecode into a user's virtualenv or checkout: its owner could not remove it.
    sys.dont_write_bytecode |= os.stat(__file__).st_uid != os.geteuid()
    try:
        args = _parse(words)
        code: int = args.run(args)
        sys.stdout.flush()
        return code
    except Problem as problem:
        # A caller that passed `argv` is not the real command line, and must not be replaced by sudo.
        if isinstance(problem, NeedsRoot) and argv is None:
            problem = run_again(problem)
        _complain(problem.message, problem.hint)
        return problem.exit_code
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Keep the flush at exit from failing again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _complain(f"{where}{error.strerror or error}", None)
        return 1
    except MemoryError:
        _complain(
            "there is not enough memory for this input",
            "try a part of it with --since and --until, or a larger machine; a small trace that does this "
            "is damaged",
        )
        return 1
    except KeyboardInterrupt:
        _complain("interrupted", None)
        return 1


def _complain(message: str, hint: str | None) -> None:
    print(f"ckpttrace: {printable_lines(message)}", file=sys.stderr)
    if hint:
        print(f"hint: {printable_lines(hint)}", file=sys.stderr)
