"""Turn an error into a failed check."""

from ckpttrace.errors import Problem
from ckpttrace.record.doctor.types import Area, Check


def failure(area: Area, name: str, problem: Problem) -> Check:
    """A failed check with the message and the hint that `record` would print."""
    return Check(area=area, name=name, status="failed", text=problem.message, fix=problem.hint)
