"""Run an OCI image under runc, with the privileges of the DaemonSet and no others, and a server likewise."""

import json

import yaml

from ckpttrace import __version__
from ckpttrace.lab import programs
from tests.support.paths import TOP

DAEMONSET = list(yaml.safe_load_all((TOP / "scripts/deploy/daemonset.yml").read_text()))[-1]
(SPECIFIED,) = DAEMONSET["spec"]["template"]["spec"]["containers"]
CAPABILITIES = SPECIFIED["securityContext"]["capabilities"]["add"]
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
        ]

    def command(self, *arguments):
        """The command line that runs the image's entry point with these arguments."""
        self._config["process"]["args"][1:] = map(str, arguments)
        (self._folder / "bundle/config.json").write_text(json.dumps(self._config))
        return ["unshare", "--mount", "sh", "-ec", _RUNC, self._folder]


def pod(cluster, folder, hostname, namespace):
    """The command line that runs a server with a root, processes and a network of its own, and no privilege.

    Its data is in /data. Its programs are the host's /usr, and its socket is where `cluster` expects it.
    """
    root = folder / "bundle/rootfs"
    (root / "etc").mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    user = cluster.user
    (root / "etc/passwd").write_text(f"{user.pw_name}:x:{user.pw_uid}:{user.pw_gid}::/:/bin/sh\n")
    (root / "etc/hostname").write_text(f"{hostname}\n")
    (root / "etc/resolv.conf").write_text(f"search {namespace}.svc.cluster.local svc.cluster.local\n")
    programs.run(["runc", "spec", "--bundle", root.parent])
    config = json.loads((root.parent / "config.json").read_text())
    config["process"] |= {
        "args": [str(cluster.bindir / "postgres"), "-D", "/data", "-k", "/socket", "-clisten_addresses="],
        "user": {"uid": user.pw_uid, "gid": user.pw_gid},
        "capabilities": {},
        "terminal": False,
    }
    del config["linux"]["resources"]
    shared = [
        ("/usr", "/usr", "ro"),
        (cluster.data_dir, "/data", "rw"),
        (cluster.socket_dir, "/socket", "rw"),
    ]
    config["mounts"] = [
        *(mount for mount in config["mounts"] if mount["type"] != "cgroup"),
        *({"source": str(path), "destination": to, "options": ["bind", mode]} for path, to, mode in shared),
    ]
    (root.parent / "config.json").write_text(json.dumps(config))
    return ["unshare", "--mount", "sh", "-ec", _RUNC, folder]
