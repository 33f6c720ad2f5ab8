"""Run an OCI image under runc, with the privileges that docs/install.md names and no others."""

import json

from ckpttrace import __version__
from ckpttrace.lab import programs

CAPABILITIES = ("SYS_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH", "FOWNER", "SETUID", "SETGID", "KILL")
# The tests must leave this machine's cgroups alone. Where they are read-only, a rootless runc makes none.
_RUNC = """
for mount in $(findmnt -Rnlo TARGET /sys/fs/cgroup); do mount -o remount,bind,ro "$mount"; done
exec runc --root "$0/state" --rootless=true run --bundle "$0/bundle" ckpttrace
"""


class Container:
    """It has the host's processes, a read-only root, no network, and the folder `traces` to write in."""

    def __init__(self, archive, folder):
        self._folder, self.traces = folder, folder / "traces"
        self.traces.mkdir(parents=True)
        programs.run(["tar", "-xf", archive, f"--one-top-level={folder}/layout"])
        image = f"{folder}/layout:localhost/ckpttrace:{__version__}"
        programs.run(["umoci", "unpack", "--image", image, folder / "bundle"])
        self._config = config = json.loads((folder / "bundle/config.json").read_text())
        granted = [f"CAP_{name}" for name in CAPABILITIES]
        config["process"]["capabilities"] = dict.fromkeys(["bounding", "effective", "permitted"], granted)
        config["process"]["terminal"] = False
        config["root"]["readonly"] = True
        config["linux"]["namespaces"].remove({"type": "pid"})
        del config["linux"]["resources"]
        config["mounts"] = [
            *(mount for mount in config["mounts"] if mount["type"] != "cgroup"),
            {"destination": "/sys/fs/cgroup", "source": "/sys/fs/cgroup", "options": ["rbind", "ro"]},
            {"destination": "/traces", "source": str(self.traces), "options": ["bind"]},
            {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs", "options": ["noexec"]},
        ]

    def command(self, *arguments):
        """The command line that runs the image's entry point with these arguments."""
        self._config["process"]["args"][1:] = map(str, arguments)
        (self._folder / "bundle/config.json").write_text(json.dumps(self._config))
        return ["unshare", "--mount", "sh", "-ec", _RUNC, self._folder]
