"""What all tests share: the live marker, throwaway clusters and loop disks."""

import contextlib
import itertools
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, configuration, settings

from ckpttrace.errors import Problem
from ckpttrace.lab import disks, workspace
from ckpttrace.lab.cluster import ScratchCluster, stock_bindir

pytest_plugins = ["tests.support.browser", "tests.matrix.outcomes", "tests.matrix.versions.selection"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# Under sudo, its caches would be files of root's in the checkout.
_hypothesis_home = tempfile.TemporaryDirectory(prefix="ckpttrace-hypothesis-")
configuration.set_hypothesis_home_dir(_hypothesis_home.name)
# Reports would take the width of whatever terminal the tests run in.
os.environ.pop("COLUMNS", None)


def why_not_live():
    if os.geteuid() != 0:
        return "needs root: run `make test`"
    for path, what in [
        ("/sys/kernel/btf/vmlinux", "a kernel with BTF"),
        ("/dev/loop-control", "loop devices"),
    ]:
        if not Path(path).exists():
            return f"needs {what}"
    try:
        stock_bindir()
    except Problem as problem:
        return problem.message
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to the same worker: those of a file, or of these folders."""
    for item in items:
        folder = item.path.parent.name
        item.add_marker(
            pytest.mark.xdist_group(
                folder if folder in ("matrix", "export") else f"{folder}-{item.path.stem}"
            )
        )


def pytest_runtest_setup(item):
    if item.get_closest_marker("live") and (reason := why_not_live()):
        pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a live test may not skip, for any reason: a green run must mean that they all ran."""
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and item.get_closest_marker("live") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"a live test may not skip in CI. {report.longrepr[2]}"
    return report


class Bench:
    """Makes disks and clusters, and removes them in the opposite order."""

    def __init__(self, stack):
        self._stack = stack
        self._numbers = itertools.count(1)
        self.path = stack.enter_context(workspace.workspace())

    def disk(self, filesystem="ext4", **options):
        """A mounted loop disk, with the options of `disks.loop_disk`."""
        return self._stack.enter_context(disks.loop_disk(self.path, filesystem, **options))

    def cluster(self, disk=None, **options):
        """A running cluster on `disk` or in the scratch directory, with the options of `ScratchCluster`.

        CKPTTRACE_TEST_BINDIR names another PostgreSQL to take as the stock one.
        """
        if "CKPTTRACE_TEST_BINDIR" in os.environ and not options.get("bindir"):
            options["bindir"] = Path(os.environ["CKPTTRACE_TEST_BINDIR"])
        return self._stack.enter_context(ScratchCluster(self._data_dir(disk), **options))

    def standby(self, primary, disk=None, settings=None):
        return self._stack.enter_context(primary.standby(self._data_dir(disk), settings))

    def _data_dir(self, disk):
        return (disk.path if disk else self.path) / f"data{next(self._numbers)}"


@pytest.fixture(autouse=True)
def _no_inherited_identity(monkeypatch):
    """The suite may itself run under sudo, or in a shell set up for some other server."""
    for name in list(os.environ):
        if name.startswith(("PG", "SUDO_", "PKEXEC_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def _swept():
    workspace.sweep()


@pytest.fixture
def bench(_swept):
    with contextlib.ExitStack() as stack:
        yield Bench(stack)


@pytest.fixture(scope="module")
def module_bench(_swept):
    """As `bench`, for what is made once and examined by several tests."""
    with contextlib.ExitStack() as stack:
        yield Bench(stack)


@pytest.fixture
def disk(bench):
    return bench.disk()


@pytest.fixture
def cluster(bench, disk):
    """A running stock cluster on `disk`."""
    return bench.cluster(disk)
