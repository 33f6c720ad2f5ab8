"""The trace file: who owns it, and what becomes of a file that is in its way."""

import tempfile
from pathlib import Path

import pytest

from ckpttrace.errors import Problem
from tests.support.commands import NOBODY
from tests.unit.record.test_output import write

pytestmark = pytest.mark.live


def test_the_trace_is_the_caller_s_and_goes_only_where_the_caller_may_write():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        with pytest.raises(Problem, match="Permission denied for nobody, who called sudo"):
            write(folder / "t", "a", NOBODY)
        folder.chmod(0o777)
        write(folder / "t", "a", NOBODY)
        found = (folder / "t").stat()
        (folder / "afterwards").touch()
        assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (NOBODY.uid, NOBODY.gid, 0o600)
        assert (folder / "afterwards").stat().st_uid == 0
