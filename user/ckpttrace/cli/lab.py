"""`ckpttrace lab`: run an experiment on throwaway clusters, and compare its variants."""

import argparse
import os
import shlex
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

from ckpttrace import units
from ckpttrace.cli.form_options import add_form_options
from ckpttrace.cli.progress import run_progress, say
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.lab import experiment as experiments
from ckpttrace.lab import places, signals, workspace
from ckpttrace.lab.results import Results
from ckpttrace.lab.runner import Runner
from ckpttrace.record.sudo import sudo_hint


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", nargs="?", metavar="EXPERIMENT", help="a built-in name or a TOML file; none lists them")
    add("--show", action="store_true", help="print the experiment's file, to copy and change")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FOLDER",
        help="keep the runs here (default: a new folder under ckpttrace-lab/)",
    )
    add(
        "--append",
        action="store_true",
        help="add runs to the -o FOLDER of an earlier lab, unless a variant of the same name differs",
    )
    add(
        "--only",
        metavar="NAME[,NAME]",
        help="run only these variants; a swept value, such as 64MB, picks all that have it",
    )
    add("--repeats", type=int, metavar="N", help="runs of each variant (default: the file's `repeats`, or 3)")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a key of the file for every variant, as in variables.scale=100",
    )
    add = parser.add_argument_group("where to run (default: on a loop device)").add_argument
    add(
        "--dir", type=Path, help="in a new subdirectory of this, on a disk of your own; [disk] is not applied"
    )
    add("--wal-dir", type=Path, metavar="DIR", help="with --dir: put WAL in this directory")
    add(
        "--guest",
        action="store_true",
        help="in a QEMU guest with a modelled slow disk, by default a hard disk",
    )
    add("--kvm", action="store_true", help="as --guest, with hardware acceleration")
    add_form_options(parser.add_mutually_exclusive_group())


def run(args: argparse.Namespace) -> int:
    if args.experiment is None:
        if args.show:
            raise UsageProblem("--show needs an experiment", "for example: ckpttrace lab --show sort")
        _list_built_in()
        return 0
    path = experiments.locate(args.experiment)
    if args.show:
        sys.stdout.buffer.write(path.read_bytes())
        return 0
    experiment = _experiment(path, args)
    place = _place(experiment, args)
    if args.append and not args.output:
        raise UsageProblem("--append needs the folder to add to", "name it with -o FOLDER")
    results = Results(experiment, args.output, append=args.append, commands=[_command(args)])
    if os.geteuid() != 0:
        raise Problem("the lab needs root, to trace and to mount", sudo_hint())
    try:
        with signals.stop_once():
            for leftover in workspace.sweep():
                say(f"Removed {leftover}, left by a lab that was killed.")
            runner = Runner.checked(experiment, place, results)
            with run_progress(len(experiment.schedule())) as progress:
                runner.run(progress)
    finally:
        if results.runs:
            say(f"Kept {units.plural(len(results.runs), 'run')} in {results.path}")
    _print_result(results, args.form)
    return 0


def _experiment(path: Path, args: argparse.Namespace) -> experiments.Experiment:
    assignments = [*args.set, *["guest.kvm=true"] * args.kvm]
    experiment = experiments.load(path, guest=args.guest or args.kvm, assignments=assignments)
    if args.only is not None:
        experiment = experiment.only([name.strip() for name in args.only.split(",")])
    if args.repeats is None:
        return experiment
    if args.repeats < 1:
        raise UsageProblem(f"--repeats must be at least 1, not {args.repeats}")
    return replace(experiment, repeats=args.repeats)


def _place(experiment: experiments.Experiment, args: argparse.Namespace) -> places.Place:
    if args.wal_dir and not args.dir:
        raise UsageProblem("--wal-dir needs --dir", "on loop devices, use --set disk.separate_wal=true")
    if args.dir and experiment.in_guest:
        raise UsageProblem(
            f"{experiment.name} is to run in a guest, which has its own disks", "leave out --dir"
        )
    if args.dir:
        return places.OwnDisks(args.dir.absolute(), args.wal_dir and args.wal_dir.absolute())
    return places.Guests() if experiment.in_guest else places.LoopDevices()


def _list_built_in() -> None:
    known = experiments.built_in()
    width = max(map(len, known)) + 2
    for name, path in known.items():
        description = experiments.load(path).description
        print(textwrap.fill(description, 80, initial_indent=name.ljust(width), subsequent_indent=" " * width))
    print("\nRun one: sudo ckpttrace lab NAME    Copy one: ckpttrace lab --show NAME")


def _print_result(results: Results, form: str) -> None:
    """Compare the runs, or explain the only one."""
    from ckpttrace.cli.compare import print_comparison
    from ckpttrace.report.build import build_server_report
    from ckpttrace.report.options import ReportOptions
    from ckpttrace.report.terminal.page import print_report

    if len(results.runs) == 1 and form == "terminal":
        (only,) = results.runs
        print_report(
            build_server_report(
                [results.path / name for name in only["inputs"]], ReportOptions(since=only["since"])
            )
        )
    else:
        print_comparison([str(results.path)], form)


def _command(args: argparse.Namespace) -> str:
    """The command that makes these runs again, without the options that only say where results go."""
    valued = {"--only": args.only, "--repeats": args.repeats, "--dir": args.dir, "--wal-dir": args.wal_dir}
    words = ["sudo", "ckpttrace", "lab", args.experiment, *["--guest"] * args.guest, *["--kvm"] * args.kvm]
    words += [f"{name}={value}" for name, value in valued.items() if value is not None]
    return shlex.join([*words, *(f"--set={each}" for each in args.set)])
