"""Real builds of each major version, fetched once into a cache and never installed.

Debian's have USDT probes, and each Debian release carries one major version. conda-forge's have none.
`python -m tests.matrix.versions.builds NAME...` prints their bin directories.
"""

import fcntl
import shutil
import sys

from ckpttrace.errors import Problem
from ckpttrace.lab import debian, programs
from ckpttrace.lab.guest.kernels import cache_folder

# experimental is no whole release, and takes its libraries from sid.
DEBIAN_SUITES = {13: "bullseye", 15: "bookworm", 17: "trixie", 18: "sid", 19: "sid experimental"}
CONDA_MAJORS = range(13, 19)
# Of the server's dependencies, only shared libraries are needed. These are for JIT, Perl and its scripts.
_UNUSED_LIBRARIES = ("libllvm", "libz3", "libperl")


def bindir(name):
    """Of `debian-MAJOR` or `conda-MAJOR`."""
    source, _, major = name.partition("-")
    root = cache_folder().with_name("servers") / name
    fetch, inside = {"debian": (_debian, f"usr/lib/postgresql/{major}/bin"), "conda": (_conda, "bin")}[source]
    root.parent.mkdir(parents=True, exist_ok=True)
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Both kinds hold their own path, so they cannot be made elsewhere and renamed.
        if not (root / "complete").exists():
            shutil.rmtree(root, ignore_errors=True)
            fetch(int(major), root)
            (root / "complete").touch()
    return root / inside


def _conda(major, root):
    if not shutil.which("micromamba"):
        raise Problem("micromamba is not installed", "it fetches the builds without USDT from conda-forge")
    channel = ["--override-channels", "--channel", "conda-forge"]
    programs.run(["micromamba", "create", "--yes", "--prefix", root, *channel, f"postgresql={major}"])


def _debian(major, root):
    """Another release's programs need that release's C library, so they are pointed at a private copy."""
    root.mkdir()
    wanted = [f"postgresql-{major}", f"postgresql-client-{major}"]
    only_needs = [f"--no-{kind}" for kind in ("recommends", "suggests", "conflicts", "breaks", "replaces")]
    with debian.archive(*DEBIAN_SUITES[major].split()) as archive:
        found, libraries = set(), wanted
        while libraries:
            found |= set(libraries)
            listing = archive.apt_cache("depends", *only_needs, "--no-enhances", *libraries).split()
            libraries = [
                name
                for name in set(listing) - found
                if name.startswith(("lib", "zlib")) and not name.startswith(_UNUSED_LIBRARIES)
            ]
        archive.apt_get("download", *found, cwd=root)
    for package in list(root.glob("*.deb")):
        programs.run(["dpkg-deb", "--extract", package, root])
        package.unlink()
    folders = [root / "usr/lib/x86_64-linux-gnu", root / "lib/x86_64-linux-gnu"]
    loader = next(path for folder in folders if (path := folder / "ld-linux-x86-64.so.2").exists())
    search = ":".join(map(str, folders))
    for program in (root / f"usr/lib/postgresql/{major}/bin").iterdir():
        programs.run(["patchelf", "--force-rpath", "--set-rpath", search, program])
        programs.run(["patchelf", "--set-interpreter", loader, program])


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(bindir(argument))
