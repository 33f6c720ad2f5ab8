"""Problems as checks."""

from ckpttrace.errors import Problem
from ckpttrace.record.doctor.types import Area, Check


def failure(area: Area, name: str, problem: Problem) -> Check:
    """The words that `record` would fail with."""
    return Check(area=area, name=name, status="failed", text=problem.message, fix=problem.hint)
