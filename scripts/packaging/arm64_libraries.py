"""Unpack the arm64 builds of the recorder's libraries, from this machine's Debian release.

Usage: arm64_libraries.py FOLDER. FOLDER/built-using then names their sources, as a Debian package must.
"""

import platform
import re
import shutil
import sys
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import debian

_PACKAGES = ("libc6-dev", "libbpf-dev", "libelf-dev", "libzstd-dev", "zlib1g-dev")


def source_of(archive: debian.DebianMirror, package: str) -> str:
    fields = dict(re.findall(r"^(\w+): (.*)", archive.apt_cache("show", package), re.MULTILINE))
    # The source's version is given only where it differs from the package's.
    name, _, version = fields.get("Source", package).partition(" ")
    return f"{name} (= {version.strip('()') or fields['Version']})"


def unpack(folder: Path) -> None:
    print(f"Fetching Debian's arm64 libraries into {folder}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    suite = platform.freedesktop_os_release().get("VERSION_CODENAME", "stable")
    with debian.archive(suite, architecture="arm64") as archive:
        archive.unpack(folder, *_PACKAGES)
        (folder / "built-using").write_text(", ".join(source_of(archive, name) for name in _PACKAGES))


if __name__ == "__main__":
    try:
        unpack(Path(sys.argv[1]))
    except Problem as problem:
        sys.exit(f"{problem.message}\nhint: {problem.hint}")
