"""What `advise --json` prints."""

from dataclasses import dataclass

from ckpttrace.diagnosis.report import SCHEMA
from ckpttrace.diagnosis.types import Finding
from ckpttrace.postgres.cycles.types import Basis, Interval


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """`current` is the value in effect, or null if unknown. `gain` and `price` are sentences."""

    setting: str
    current: str | None
    proposed: str
    gain: str
    price: str
    command: str

    def sentences(self) -> str:
        now = f" (now {self.current})" * bool(self.current)
        return f"Set {self.setting}{now} to {self.proposed}. {self.gain} {self.price}"


@dataclass(frozen=True, kw_only=True)
class Advice:
    """No `proposals` means that no setting is worth changing, as far as the inputs show.

    `unanswered` are the findings that no proposal cures. `limits` say what the inputs cannot predict, and
    what to record instead.
    """

    schema: int = SCHEMA
    proposals: list[Proposal]
    unanswered: list[Finding]
    basis: Basis | None
    intervals: list[Interval]
    limits: list[str]
    warnings: list[str]
