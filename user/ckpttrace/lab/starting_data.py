"""The stopped cluster that every run starts from, made once and then copied."""

import re
from pathlib import Path

from ckpttrace.lab import programs
from ckpttrace.lab.cluster import ScratchCluster, stock_bindir
from ckpttrace.lab.postgres_build import patched_bindir
from ckpttrace.lab.recipe import Recipe
from ckpttrace.lab.shell import Shell


def bindir(postgres: str) -> Path:
    """The bin directory for a recipe's `postgres`. A patched server is built on first use."""
    if postgres == "stock":
        return stock_bindir()
    if match := re.fullmatch(r"patched(?:-([0-9]+))?", postgres):
        return patched_bindir(int(match[1])) if match[1] else patched_bindir()
    return Path(postgres)


class StartingData:
    """Makes the starting clusters. Variants share one unless they differ in an input of `prepare`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._made: dict[str, Path] = {}

    def get(self, recipe: Recipe, bindir: Path) -> Path:
        named = set(re.findall(r"\w+", recipe.prepare or ""))
        variables = {name: value for name, value in recipe.environment.items() if name in named}
        key = repr((bindir, recipe.initdb, recipe.files, recipe.prepare, recipe.prepare_settings, variables))
        if key not in self._made:
            data_dir = self._scratch / f"start-{len(self._made)}"
            with ScratchCluster(
                data_dir,
                bindir=bindir,
                initdb_options=recipe.initdb,
                settings={"fsync": False, "autovacuum": False, **recipe.prepare_settings},
                home=data_dir.with_suffix(".home"),
            ) as cluster:
                if recipe.prepare:
                    shell = Shell(cluster, variables, recipe.files)
                    shell.run("prepare", recipe.prepare, data_dir.with_suffix(".out"))
                cluster.stop()
            self._made[key] = data_dir
        return self._made[key]


def size(source: Path, *, with_wal: bool) -> int:
    """The bytes in a stopped cluster's files."""
    files = (path for path in source.rglob("*") if with_wal or not path.is_relative_to(source / "pg_wal"))
    return sum(path.lstat().st_size for path in files)


def copy(source: Path, data_dir: Path, wal_dir: Path | None, *, link: bool = False) -> None:
    """Copy a stopped cluster, with its WAL apart if `wal_dir` is given. `link` makes hard links instead."""
    # Holes or shared extents would make a run's first write to each block an allocation.
    cp = ["cp", "--archive", *(["--link"] if link else ["--reflink=never", "--sparse=never"])]
    data_dir.mkdir()
    programs.run([*cp, *(p for p in sorted(source.iterdir()) if p.name != "pg_wal"), data_dir])
    programs.run([*cp, source / "pg_wal", wal_dir or data_dir / "pg_wal"])
    programs.run(["chown", f"--reference={source}", data_dir])
    data_dir.chmod(0o700)
    if wal_dir:
        (data_dir / "pg_wal").symlink_to(wal_dir)
