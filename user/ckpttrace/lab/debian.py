"""Download from any Debian suite without touching the machine's own apt state."""

import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab.programs import last_lines

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
MIRROR_VARIABLE = "CKPTTRACE_DEBIAN_MIRROR"


def mirror() -> str:
    """The address from which this machine gets its own Debian release."""
    if chosen := os.environ.get(MIRROR_VARIABLE):
        return chosen
    system = platform.freedesktop_os_release()
    if system.get("ID") == "debian":
        fields = "$(RELEASE) $(COMPONENT) $(REPO_URI)"
        targets = _run(["apt-get", "indextargets", "--no-release-info", "--format", fields])
        own = {system.get("VERSION_CODENAME"), "oldstable", "stable", "testing", "unstable", "sid"}
        for words in map(str.split, targets.splitlines()):
            if len(words) == 3 and words[0] in own and words[1] == "main" and "/debian" in words[2]:
                return words[2]
    raise Problem("apt's sources name no Debian mirror", f"set {MIRROR_VARIABLE} to the address of one")


@dataclass(frozen=True)
class DebianMirror:
    """apt over a private list of `suites`. The lists are fetched on first use and kept in `state`."""

    state: Path
    suites: tuple[str, ...]
    architecture: str = "amd64"

    def apt_get(self, *arguments: str, cwd: Path | None = None) -> str:
        return _run(["apt-get", *self._options, *arguments], cwd)

    def apt_cache(self, *arguments: str) -> str:
        return _run(["apt-cache", *self._options, *arguments])

    def unpack(self, folder: Path, *packages: str) -> None:
        """Put the files of `packages` under `folder`. None of their scripts runs."""
        self.apt_get("download", *packages, cwd=folder)
        for package in list(folder.glob("*.deb")):
            _run(["dpkg-deb", "--extract", str(package), str(folder)])
            package.unlink()

    @cached_property
    def _options(self) -> list[str]:
        if not KEYRING.exists():
            raise Problem(
                f"{KEYRING} is missing, so downloads cannot be verified", "install debian-archive-keyring"
            )
        for folder in ("lists/partial", "cache", "empty"):
            (self.state / folder).mkdir(parents=True, exist_ok=True)
        entry = f"deb [arch={self.architecture} signed-by={KEYRING}] {mirror()}"
        (self.state / "sources.list").write_text("".join(f"{entry} {suite} main\n" for suite in self.suites))
        # The machine's hooks would rebuild its own caches from these lists; its proxy settings stay.
        (self.state / "apt.conf").write_text(
            "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
            "#clear APT::Update::Post-Invoke-Success;\n"
        )
        settings = {
            "Dir::Etc::SourceList": self.state / "sources.list",
            "Dir::Etc::SourceParts": self.state / "empty",
            "Dir::Etc::Preferences": self.state / "empty/none",
            "Dir::Etc::PreferencesParts": self.state / "empty",
            "Dir::State::Lists": self.state / "lists",
            "Dir::State::status": os.devnull,
            "Dir::Cache": self.state / "cache",
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "APT::Architecture": self.architecture,
            "APT::Update::Error-Mode": "any",
            "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
        }
        options = [
            "-q",
            f"-c={self.state / 'apt.conf'}",
            *(f"-o{key}={value}" for key, value in settings.items()),
        ]
        _run(["apt-get", *options, "update"])
        return options


@contextmanager
def archive(*suites: str, architecture: str = "amd64") -> Iterator[DebianMirror]:
    """A `DebianMirror` whose package lists are removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="ckpttrace-apt-") as state:
        # apt downloads as the user _apt when that user can reach the folder.
        os.chmod(state, 0o755)
        yield DebianMirror(Path(state), suites, architecture)


def _run(command: list[str], cwd: Path | None = None) -> str:
    if shutil.which(command[0]) is None:
        raise Problem(
            f"{command[0]} is not installed, and Debian's packages are fetched with it", "install apt"
        )
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | {"LC_ALL": "C"}, capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0:
        reason = last_lines(done.stderr, 5)
        raise Problem(
            f"{command[0]} failed:\n{reason}",
            f"check the network and that debian-archive-keyring is current, or set {MIRROR_VARIABLE}",
        )
    return done.stdout
