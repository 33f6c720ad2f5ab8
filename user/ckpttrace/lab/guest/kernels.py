"""Debian's kernels, unpacked into a cache and never installed."""

import fcntl
import os
import re
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import debian, programs

# Each name stands for the highest version of linux-image-amd64 in these suites.
SUITES = {
    "5.10": ("bullseye",),
    "6.1": ("bookworm",),
    "6.12": ("trixie",),
    "newest": ("sid", "experimental"),
}
# Each name has its suite and the flavour of linux-image. These need a root with arm64 programs.
ARM64 = {
    "arm64-6.1": ("bookworm", "arm64"),
    "arm64-6.12": ("trixie", "arm64"),
    "arm64-6.12-16k": ("trixie", "arm64-16k"),
}


@dataclass(frozen=True)
class Kernel:
    root: Path  # holds lib/modules/RELEASE
    release: str
    image: Path
    architecture: str = "amd64"  # as Debian names it

    @property
    def modules(self) -> Path:
        return self.root / "lib/modules" / self.release


def cache_folder() -> Path:
    if chosen := os.environ.get("CKPTTRACE_CACHE"):
        return Path(chosen) / "kernels"
    if os.geteuid() == 0:
        return Path("/var/cache/ckpttrace/kernels")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ckpttrace/kernels"


def kernel(name: str) -> Kernel:
    """The kernel of that name, fetched on first use, or the one in the folder `name`."""
    if name not in SUITES and name not in ARM64:
        if "/" in name:
            return _unpacked(Path(name).absolute())
        raise Problem(
            f"there is no guest kernel called {name!r}",
            f"choose {', '.join(SUITES)}, or give the path of a folder with an unpacked kernel",
        )
    root = cache_folder().absolute() / name
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with root.with_name(f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not root.exists():
                _fetch(name, root)
    return replace(_unpacked(root), architecture=architecture(name))


def architecture(name: str) -> str:
    return "arm64" if name in ARM64 else "amd64"


def _unpacked(root: Path) -> Kernel:
    releases = [path.parent.name for path in root.glob("lib/modules/*/modules.dep")]
    if len(releases) == 1:
        for image in (f"boot/vmlinuz-{releases[0]}", f"lib/modules/{releases[0]}/vmlinuz"):
            if (root / image).is_file():
                return Kernel(root, releases[0], root / image)
    raise Problem(
        f"{root} does not hold exactly one kernel",
        "it needs boot/vmlinuz-RELEASE and lib/modules/RELEASE/modules.dep",
    )


def _fetch(name: str, root: Path) -> None:
    print(f"Fetching Debian's {name} kernel into {root} (once)", file=sys.stderr)
    partial = root.with_name(f"{name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    *suites, flavour = ARM64.get(name) or (*SUITES[name], "amd64")
    try:
        with debian.archive(*suites, architecture=architecture(name)) as archive:
            # apt lists the highest version first.
            found = re.search(r"linux-image-(\d[^\s,]*)", _depends(archive, f"linux-image-{flavour}"))
            if found is None:
                raise Problem(f"Debian's {' and '.join(suites)} has no kernel in the expected form")
            release = found[1]
            # Newer image packages are stubs that depend on the binary and the modules.
            parts = re.findall(r"linux-(?:base|binary|modules)-\d[^\s,]*", _depends(archive, found[0]))
            archive.unpack(partial, found[0], *parts)
        if not (partial / "lib").exists():
            (partial / "lib").symlink_to("usr/lib")
        programs.run(["depmod", "--basedir", partial, release])
        _unpacked(partial)
        partial.rename(root)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _depends(archive: debian.DebianMirror, package: str) -> str:
    found = re.search(r"^Depends: (.*)", archive.apt_cache("show", package), re.MULTILINE)
    return found[1] if found else ""
