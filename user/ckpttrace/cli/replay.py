"""`ckpttrace replay`: make a recorded checkpoint's writes again on scratch files, and compare variants."""

import argparse
import contextlib
import shlex
import shutil
import tempfile
import textwrap
from concurrent.futures import BrokenExecutor
from pathlib import Path

from ckpttrace import units
from ckpttrace.cli.capture_options import byte_size
from ckpttrace.cli.compare import print_comparison
from ckpttrace.cli.form_options import add_form_options
from ckpttrace.cli.progress import progress, run_progress, say
from ckpttrace.cli.reading import DEFAULT_INPUT, or_default
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.export.traces import open_traces, replay_plan
from ckpttrace.kernel.replay.plan import Plan
from ckpttrace.kernel.replay.steps import Variant, usual_variants, variant
from ckpttrace.lab import signals, workspace
from ckpttrace.lab.replay.runs import replay
from ckpttrace.lab.replay.scratch import refuse_a_servers_disk, scratch_files
from ckpttrace.lab.replay.writers import WAL_BYTES
from ckpttrace.lab.results import make_folder, refuse_used
from ckpttrace.record.preflight import require_btf, require_root
from ckpttrace.report.inputs.lab_folder import LabIndex

_MOST_BYTES = 16 << 30


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", nargs="?", metavar="TRACE", help=f"the trace to read (default: {DEFAULT_INPUT})")
    add(
        "--dir", type=Path, required=True, help="replay in a new subdirectory of this, which is removed after"
    )
    add("--wal-dir", type=Path, metavar="DIR", help="put the writer that stands for commits here instead")
    add(
        "--checkpoint",
        "--flush",
        type=int,
        metavar="N",
        help="replay this one (default: the one that wrote most)",
    )
    add(
        "--variants",
        metavar="NAME[,NAME]",
        help="recorded, sorted or unsorted, each with an optional checkpoint_flush_after, as in unsorted:0 "
        "or sorted:2MB (default: the three orders, and two other values)",
    )
    add("--repeats", type=int, default=3, metavar="N", help="runs of each variant (default: 3)")
    add("--unpaced", action="store_true", help="leave out the checkpointer's naps, and write at full speed")
    add(
        "--max-size",
        type=byte_size,
        metavar="SIZE",
        help="if the files need more, replay the start of each (default: half the free space, up to 16GB)",
    )
    add("--allow-shared-disk", action="store_true", help="use a running server's disk, which can stall it")
    add("--dry-run", action="store_true", help="only say how much space and time it needs")
    add("-o", "--output", type=Path, metavar="FOLDER", help="keep the runs' traces here, for `compare`")
    add_form_options(parser.add_mutually_exclusive_group())


def run(args: argparse.Namespace) -> int:
    folders = [folder for folder in (args.dir, args.wal_dir) if folder]
    for folder in folders:
        if not folder.is_dir():
            raise UsageProblem(f"{folder} is not a directory", "name one on the disk to be tested")
    if args.repeats < 1:
        raise UsageProblem(f"--repeats must be at least 1, not {args.repeats}")
    if args.output:
        refuse_used(args.output, "name a new folder")
    if not args.dry_run:
        require_root()
        require_btf()
    for folder in folders:
        if not args.allow_shared_disk:
            refuse_a_servers_disk(folder)
        for leftover in [] if args.dry_run else workspace.sweep(folder):
            say(f"Removed {leftover}, left by a run that was killed.")
    plan = _plan(args)
    names = dict.fromkeys(name.strip() for name in (args.variants or "").split(",") if name.strip())
    variants = [variant(plan, name) for name in names] or usual_variants(plan)
    for line in textwrap.wrap(f"{_what(plan)} {_needs(plan, variants, args)}", 80, break_on_hyphens=False):
        say(line)
    if args.dry_run:
        return 0
    index = LabIndex("replay", [], [_what(plan)], [_command(plan, args)])
    with signals.stop_once(), contextlib.ExitStack() as stack:
        results = args.output or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ckpttrace-")))
        make_folder(results)
        try:
            _replay(plan, variants, args, results, index)
        finally:
            if args.output and index.runs:
                say(f"Kept {units.plural(len(index.runs), 'run')} in {results}")
        print_comparison([str(results)], args.form)
    return 0


def _plan(args: argparse.Namespace) -> Plan:
    paths = or_default([args.trace] if args.trace else [])
    with open_traces(paths) as sources, progress("Reading the checkpoint"):
        if len(sources) > 1:
            raise UsageProblem(f"{paths[0]} holds {len(sources)} traces", "name one")
        plan = replay_plan(sources[0], args.checkpoint)
    free = shutil.disk_usage(args.dir).free
    if free > 2 * WAL_BYTES:
        plan = plan.within(args.max_size or min(free // 2, _MOST_BYTES))
    if (needed := int(plan.sizes.sum()) + WAL_BYTES) > free:
        raise Problem(
            f"the scratch files need {units.size(needed)}, and {args.dir} has {units.size(free)} free",
            "make room, or take a part with a lower --max-size",
        )
    return plan.unpaced() if args.unpaced else plan


def _replay(
    plan: Plan, variants: list[Variant], args: argparse.Namespace, results: Path, index: LabIndex
) -> None:
    try:
        with contextlib.ExitStack() as stack:
            with progress() as doing:
                folder = stack.enter_context(scratch_files(plan, args.dir, args.wal_dir, doing))
            show = stack.enter_context(run_progress(len(variants) * args.repeats))
            replay(
                plan, variants, args.repeats, folder, results, index, lambda n, name: show(n, name, "writing")
            )
    except OSError as error:
        raise Problem(
            f"cannot write {error.filename or f'under {args.dir}'}: {error.strerror}",
            "the scratch files were removed; make room, lower --max-size, or name another directory",
        ) from None
    except BrokenExecutor:
        raise Problem("one of the replay's writers was killed", "the scratch files were removed") from None


def _what(plan: Plan) -> str:
    part = f", the first {units.percent(plan.share)} of each" * (plan.share < 1)
    pace = "at its own pace" if plan.paced else "at full speed"
    return (
        f"Replay of {plan.unit} {plan.number}: {units.plural(plan.pages, 'page')} in "
        f"{units.plural(len(plan.sizes), 'file')}{part}, {pace}."
    )


def _needs(plan: Plan, variants: list[Variant], args: argparse.Namespace) -> str:
    runs = len(variants) * args.repeats
    # Attaching the probes, and the calm commits before each run, take about a second.
    seconds = runs * (plan.seconds + 1)
    quicker = " --unpaced leaves out the naps." * plan.paced
    return (
        f"It needs {units.size(int(plan.sizes.sum()) + WAL_BYTES)} in {args.dir}. Once that is written, "
        f"{units.plural(runs, 'run')} will take about {units.duration(seconds)} on a disk like the recorded "
        f"one, and longer if unsorted writes are slow on it.{quicker}"
    )


def _command(plan: Plan, args: argparse.Namespace) -> str:
    words = ["sudo", "ckpttrace", "replay", Path(args.trace or DEFAULT_INPUT).name, "--dir=DIR"]
    words += ["--wal-dir=WAL_DIR"] * bool(args.wal_dir) + ["--unpaced"] * args.unpaced
    words += [f"--max-size={plan.sizes.sum()}"] * (plan.share < 1)
    words += [f"--variants={args.variants}"] * bool(args.variants)
    return shlex.join([*words, f"--{plan.unit}={plan.number}", f"--repeats={args.repeats}"])
