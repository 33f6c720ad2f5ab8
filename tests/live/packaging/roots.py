"""Root filesystems that have an old C library and no Python, and commands run inside them."""

import os
import pwd
import shutil
import subprocess

from ckpttrace.lab import debian, programs

USER, UID = "dba", 4242
# The mounts end with the command. As on a hardened server, nothing can run from /tmp.
_ENTER = """
mount -t proc proc proc; mount --rbind /sys sys; mount --rbind /dev dev; mount -t tmpfs tmpfs dev/shm
mount --bind -o noexec tmp tmp; mount --bind "$0" mnt
mount --rbind . .; exec chroot "$@"
"""


class Root:
    """A system in `path` that sees this machine's processes, and has the folder `disk` as /mnt."""

    def __init__(self, path, disk):
        self.path, self._disk = path, disk
        for name in ("proc", "sys", "dev", "mnt", "etc", "root", "tmp", "var", f"home/{USER}"):
            (path / name).mkdir(parents=True, exist_ok=True)
        (path / "tmp").chmod(0o1777)
        os.chown(path / "home" / USER, UID, UID)
        server = pwd.getpwnam("postgres")
        with (path / "etc/passwd").open("a") as users:
            users.write(f"{USER}:*:{UID}:{UID}::/home/{USER}:/bin/sh\n")
            users.write(f"postgres:*:{server.pw_uid}:{server.pw_gid}::/:/bin/sh\n")

    def command(self, script, user="root"):
        """The command line that runs a shell script in that user's home."""
        uid, home = (0, "/root") if user == "root" else (UID, f"/home/{USER}")
        path = "/usr/bin:/bin" + ":/usr/sbin:/sbin" * (user == "root")
        return [
            *("env", f"--chdir={self.path}", "unshare", "--mount", "sh", "-ec", _ENTER, self._disk),
            *(f"--userspec={uid}:{uid}", self.path, "/usr/bin/env", "-i", f"HOME={home}", f"PATH={path}"),
            *("/bin/sh", "-ec", f"cd; {script}"),
        ]

    def attempt(self, script, user="root"):
        command = self.command(script, user)
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def run(self, script, user="root"):
        """As `attempt`, for what must succeed. Returns its output."""
        done = self.attempt(script, user)
        assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return done.stdout

    def receive(self, file, folder):
        """Copy a file in, and return its path inside."""
        shutil.copy(file, self.path / folder.lstrip("/"))
        return f"{folder}/{file.name}"

    def files(self):
        return {file.relative_to(self.path) for file in self.path.rglob("*")}


def debian_11(path, disk):
    """Debian's essential packages, with sudo and mount."""
    source = f"deb {debian.mirror()} bullseye main"
    choice = ["--variant=essential", "--include=sudo,mount", "bullseye"]
    programs.run(["unshare", "--mount", "mmdebstrap", "--quiet", *choice, path, source])
    (path / "etc/sudoers.d/tests").write_text(f"Defaults !fqdn, !syslog\n{USER} ALL=(ALL) NOPASSWD: ALL\n")
    return Root(path, disk)


def glibc_2_28(path, disk):
    """conda-forge's copy of the C library of RHEL 8, with a shell and the basic tools, and no C++ runtime."""
    tools = path / "opt/tools"
    create = ["micromamba", "create", "--yes", "--prefix", tools, "--relocate-prefix", "/opt/tools"]
    wanted = ["sysroot_linux-64=2.28", "bash", "coreutils", "tar", "gzip"]
    programs.run([*create, "--always-copy", "--override-channels", "--channel", "conda-forge", *wanted])
    sysroot = tools / "x86_64-conda-linux-gnu/sysroot"
    shutil.copytree(sysroot / "lib64", path / "lib64", symlinks=True)
    # rpm runs bash without /proc, where it cannot find the libraries beside it.
    for library in [*tools.glob("lib/libreadline.so*"), *tools.glob("lib/libtinfo*.so*")]:
        shutil.copy(library, path / "lib64")
    (path / "usr/bin").mkdir(parents=True)
    (path / "bin").symlink_to("usr/bin")
    for program in [*(tools / "bin").iterdir(), sysroot / "usr/bin/getconf"]:
        (path / "usr/bin" / program.name).symlink_to("/" / program.relative_to(path))
    if not (path / "usr/bin/sh").is_symlink():
        (path / "usr/bin/sh").symlink_to("bash")
    (path / "etc").mkdir()
    (path / "etc/passwd").write_text("root:*:0:0::/root:/bin/sh\n")
    return Root(path, disk)
