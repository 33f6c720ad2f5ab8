import os

import pytest

from ckpttrace.lab.postgres_build import patched_bindir


@pytest.fixture(scope="session")
def bindir():
    """The patched build: 15, or the major version in CKPTTRACE_TEST_MAJOR."""
    return patched_bindir(int(os.environ.get("CKPTTRACE_TEST_MAJOR", "15")))
