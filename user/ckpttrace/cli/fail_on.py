"""report --fail-on: findings as an exit status."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from ckpttrace.diagnosis.ranking import CONFIDENCES
from ckpttrace.model.findings import Cause, Finding

# 1 and 2 mean that there is no report to judge by.
FOUND = 3


@dataclass(frozen=True)
class FailOn:
    """No `causes` means all. `least` indexes the confidences."""

    causes: frozenset[str]
    least: int

    def matches(self, findings: Sequence[Finding]) -> bool:
        return any(
            CONFIDENCES.index(each.confidence) >= self.least
            and (not self.causes or each.cause in self.causes)
            for each in findings
        )


def add_fail_on_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-on",
        type=_parse,
        metavar="WHAT",
        help=f"exit with {FOUND} on a finding: any, one that is at least possible, likely or proven, or one "
        "with a given cause; join them with commas, as in likely,dirty-backlog",
    )


def _parse(text: str) -> FailOn:
    words, causes = [word.strip() for word in text.split(",")], get_args(Cause)
    for word in words:
        if word not in ("any", *CONFIDENCES, *causes):
            raise argparse.ArgumentTypeError(
                f"{word!r} is not any, a confidence ({', '.join(CONFIDENCES)}) or a cause "
                f"({', '.join(causes)})"
            )
    least = min((index for index, word in enumerate(CONFIDENCES) if word in words), default=0)
    return FailOn(frozenset(() if "any" in words else set(words) & set(causes)), least)
