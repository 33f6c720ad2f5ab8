"""Clusters for these tests. CKPTTRACE_TEST_BINDIR runs them against another PostgreSQL."""

import os
from pathlib import Path

import pytest

from tests.support.commands import Container


@pytest.fixture(scope="session")
def bindir():
    chosen = os.environ.get("CKPTTRACE_TEST_BINDIR")
    return Path(chosen) if chosen else None


@pytest.fixture(scope="module")
def server(module_bench, bindir):
    """One cluster for a whole module, on a disk of its own."""
    return module_bench.cluster(module_bench.disk(), bindir=bindir, settings={"autovacuum": False})


@pytest.fixture(scope="module")
def other(module_bench, bindir):
    return module_bench.cluster(bindir=bindir)


@pytest.fixture
def container(bench, bindir, server):
    with Container(bench, bindir, decoy=server) as running:
        yield running
