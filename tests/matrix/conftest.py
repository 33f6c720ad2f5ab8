"""Each machine runs once, when a test first asks for it.

CKPTTRACE_TEST_KERNELS lists those to use, or is `all`. The others' tests are deselected.
"""

import os
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from ckpttrace.lab import workspace
from ckpttrace.lab.cluster import stock_bindir
from ckpttrace.lab.guest.kernels import ARM64
from tests.matrix import arm64
from tests.matrix import machine as machines
from tests.matrix.results import Session
from tests.matrix.versions import builds

# The oldest kernel differs the most from the machines that tests are run on.
USUAL = f"5.10 {machines.HOST}"


def pytest_collection_modifyitems(config, items):
    wanted = (os.environ.get("CKPTTRACE_TEST_KERNELS") or USUAL).replace(",", " ").split()
    if wanted == ["all"]:
        return
    if unknown := set(wanted) - set(machines.MACHINES):
        raise pytest.UsageError(
            f"no kernel {min(unknown)}: choose from {', '.join(machines.MACHINES)}, or all"
        )

    def is_wanted(item):
        chosen = item.callspec.params.get("machine") if hasattr(item, "callspec") else None
        return item.path.parent != Path(__file__).parent or chosen in (None, *wanted)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def _run_once(_swept):
    # Data files can be opened for direct I/O from PostgreSQL 16 on.
    usual = {"buffered": stock_bindir(), "direct": builds.bindir("debian-17")}
    with workspace.workspace() as scratch:

        @cache
        def run_once(machine):
            folder = scratch / machine
            folder.mkdir()
            folder.chmod(0o755)
            # arm64's server reads a cluster that the same major version made on x86-64.
            bindirs = (
                dict.fromkeys(usual, builds.bindir(f"debian-{arm64.MAJOR}")) if machine in ARM64 else usual
            )
            clusters = scratch / ("clusters-arm64" if machine in ARM64 else "clusters")
            try:
                if not clusters.exists():
                    machines.make_clusters(clusters, bindirs)
                release = machines.run(machine, clusters, bindirs, folder)
                sessions = {name: Session(machine, folder, name) for name in bindirs}
            except Exception as error:
                return error
            return SimpleNamespace(release=release, **sessions)

        yield run_once


@pytest.fixture
def run(machine, _run_once):
    """`release`, and the sessions `buffered` and `direct`."""
    outcome = _run_once(machine)
    if isinstance(outcome, Exception):
        pytest.fail(f"the run on {machine} failed: {outcome}", pytrace=False)
    return outcome
