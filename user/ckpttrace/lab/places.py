"""Where a run's data lives: on loop devices, on the user's own disks, or in a guest."""

import contextlib
import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.lab import disks, programs, starting_data, trial, workspace
from ckpttrace.lab.cluster import server_user
from ckpttrace.lab.guest.run import check_host, run_in_guest
from ckpttrace.lab.guest.spec import Guest, GuestDisk
from ckpttrace.lab.recipe import Recipe, size_in_bytes


@dataclass(frozen=True)
class RunFiles:
    """One run's inputs and folders.

    `source` is the starting data, `scratch` is a workspace for this run alone, and `output` is a folder in
    it.
    """

    recipe: Recipe
    repeat: int
    bindir: Path
    source: Path
    scratch: Path
    output: Path
    stage: Callable[[str], object]

    def trial(self, data_dir: Path, home: Path) -> trial.Trial:
        return trial.Trial(
            recipe=self.recipe,
            repeat=self.repeat,
            bindir=str(self.bindir),
            data_dir=str(data_dir),
            output=str(self.output),
            home=str(home),
        )

    def check_room(self) -> None:
        """Refuse a disk of the lab's own making that the starting data would fill."""
        wanted = self.recipe.disk
        needed = starting_data.size(self.source, with_wal=not wanted.separate_wal)
        if needed > 0.9 * size_in_bytes(wanted.size):  # the rest is the filesystem's own
            raise Problem(
                f"the starting data, {needed >> 20:,} MB, does not fit on a disk of {wanted.size}",
                f"leave room to grow too, as with --set disk.size={2 * (needed >> 30) + 4}GB",
            )

    def on_host(self, data_disk: Path, wal_disk: Path | None) -> None:
        starting_data.copy(self.source, data_disk / "data", wal_disk and wal_disk / "wal")
        programs.run(["sync", "--file-system", data_disk, wal_disk or data_disk])
        trial.run(self.trial(data_disk / "data", self.scratch / "home"), self.stage)


class Place(Protocol):
    def check(self, recipes: Sequence[Recipe]) -> None:
        """Refuse, before any work is done, what cannot be run here."""

    def notes(self, recipe: Recipe) -> list[str]:
        """What a reader of the results must know about the place."""

    def conditions(self, recipe: Recipe) -> dict[str, str]:
        """What may differ between variants and is not a server setting."""

    def run(self, run: RunFiles) -> None: ...


def _disk_conditions(recipe: Recipe) -> dict[str, str]:
    return {
        "dirty limit": recipe.disk.dirty_limit or "the kernel's",
        "WAL disk": "separate" if recipe.disk.separate_wal else "shared",
    }


class LoopDevices:
    def check(self, recipes: Sequence[Recipe]) -> None:
        for recipe in recipes:
            programs.find(f"mkfs.{recipe.disk.filesystem}")
            if recipe.disk.dirty_limit:
                disks.require_dirty_limits()

    def notes(self, recipe: Recipe) -> list[str]:
        return ["Run on a loop device: the request counts are real, but its speed can hide their cost."]

    def conditions(self, recipe: Recipe) -> dict[str, str]:
        return _disk_conditions(recipe)

    def run(self, run: RunFiles) -> None:
        wanted = run.recipe.disk
        run.check_room()
        with contextlib.ExitStack() as stack:
            made = [
                stack.enter_context(
                    disks.loop_disk(
                        run.scratch,
                        wanted.filesystem,
                        size_bytes=size_in_bytes(wanted.size),
                        scheduler=wanted.scheduler,
                        dirty_limit_bytes=wanted.dirty_limit_bytes,
                    )
                )
                for _ in range(2 if wanted.separate_wal else 1)
            ]
            run.on_host(made[0].path, made[1].path if wanted.separate_wal else None)


@dataclass(frozen=True)
class OwnDisks:
    """Directories on the user's disks, whose queues and limits are left as they are."""

    data: Path
    wal: Path | None

    def check(self, recipes: Sequence[Recipe]) -> None:
        for folder in filter(None, (self.data, self.wal)):
            if not folder.is_dir():
                raise UsageProblem(f"{folder} is not a directory", "name one on the disk to be tested")
            workspace.sweep(folder)
        varied = {msgspec.structs.replace(recipe.disk, separate_wal=False, size="1GB") for recipe in recipes}
        if len(varied) > 1:
            raise UsageProblem(
                "the variants differ in their [disk], which the lab does not change on a disk of yours",
                "leave out --dir, or pick variants that agree with --only",
            )
        if self.wal is None and any(recipe.disk.separate_wal for recipe in recipes):
            raise UsageProblem("this experiment puts WAL on a separate disk", "name one with --wal-dir")

    def notes(self, recipe: Recipe) -> list[str]:
        limit = recipe.disk.dirty_limit
        ignored = f" The experiment's dirty limit of {limit} was not applied: the host's held." * bool(limit)
        return [f"Run on the disk under {self.data}.{ignored}"]

    def conditions(self, recipe: Recipe) -> dict[str, str]:
        return {"WAL disk": str(self._wal(recipe) or "shared")}

    def run(self, run: RunFiles) -> None:
        user = server_user(run.bindir)
        with contextlib.ExitStack() as stack:
            made = []
            for folder in filter(None, (self.data, self._wal(run.recipe))):
                if programs.run(["test", "-x", folder.resolve()], user=user, check=False).returncode:
                    raise Problem(
                        f"the server's user, {user.pw_name}, may not enter {folder}",
                        "name a directory that others may pass through (chmod o+x, on its parents too)",
                    )
                made.append(stack.enter_context(workspace.workspace(folder)))
            run.on_host(made[0], made[1] if made[1:] else None)

    def _wal(self, recipe: Recipe) -> Path | None:
        return None if recipe.disk.separate_wal is False else self.wal


class Guests:
    """A fresh guest for each run: recorded inside, analysed outside."""

    def check(self, recipes: Sequence[Recipe]) -> None:
        for recipe in recipes:
            if recipe.disk.filesystem != "ext4":
                raise UsageProblem(f"a guest's disks are ext4, not {recipe.disk.filesystem}")
            check_host(self._machine(recipe))

    def notes(self, recipe: Recipe) -> list[str]:
        return [self._machine(recipe).describe()]

    def conditions(self, recipe: Recipe) -> dict[str, str]:
        return _disk_conditions(recipe) | {"guest memory": recipe.guest.memory}

    def run(self, run: RunFiles) -> None:
        run.check_room()
        machine = self._machine(run.recipe, run.scratch)
        data, *wal = machine.disks
        for disk in machine.disks:
            (run.scratch / disk.name).mkdir()
        staged = run.scratch / data.name / "data"
        starting_data.copy(run.source, staged, run.scratch / "wal/wal" if wal else None, link=True)
        if wal:
            (staged / "pg_wal").unlink()
            (staged / "pg_wal").symlink_to(wal[0].mount_point / "wal")
        job = run.scratch / "trial.json"
        job.write_bytes(msgspec.json.encode(run.trial(data.mount_point / "data", Path("/run/lab"))))

        def follow(line: str) -> None:
            if line.startswith(trial.STAGE_PREFIX):
                run.stage(line.removeprefix(trial.STAGE_PREFIX))

        run.stage("booting")
        result = run_in_guest(
            machine,
            [sys.executable, "-m", "ckpttrace.lab.trial", job],
            shared=run.output,
            timeout_s=math.inf,
            env={name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ},
            on_line=follow,
        )
        if result.console.strip():
            (run.output / "console.log").write_text(result.console)
        if (failure := run.output / trial.FAILURE).exists():
            raise Problem(failure.read_text())
        if result.status:
            said = programs.last_lines(f"{result.output}\n{result.console}")
            raise Problem(f"the run in the guest ended with status {result.status}:\n{said}")

    def _machine(self, recipe: Recipe, contents: Path | None = None) -> Guest:
        wanted = recipe.guest
        models = {"data": wanted.disk}
        if recipe.disk.separate_wal:
            models["wal"] = wanted.wal_disk or wanted.disk
        limits: dict[str, int | str] = {}
        if limit := recipe.disk.dirty_limit_bytes:
            # Background writeback starts at half the limit, as it does with the kernel's default ratios.
            limits = {"vm.dirty_bytes": limit, "vm.dirty_background_bytes": limit // 2}
        try:
            return Guest(
                kernel=wanted.kernel,
                memory_mb=size_in_bytes(wanted.memory) >> 20,
                cpus=wanted.cpus,
                kvm=wanted.kvm,
                sysctl=limits | wanted.sysctl,
                modules=wanted.modules,
                disks=tuple(
                    GuestDisk(
                        name,
                        size_mb=size_in_bytes(recipe.disk.size) >> 20,
                        model=model,
                        bus=wanted.bus,
                        scheduler=recipe.disk.scheduler,
                        contents=contents and contents / name,
                    )
                    for name, model in models.items()
                ),
            )
        except ValueError as error:
            raise UsageProblem(f"[guest]: {error}") from None
