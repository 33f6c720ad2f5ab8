"""report --fail-on: findings as an exit status."""

import argparse
from dataclasses import dataclass
from typing import get_args

from ckpttrace.diagnosis.directory import types as directory
from ckpttrace.diagnosis.ranking import CONFIDENCES
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Cause

# The exit status for a match. Statuses 1 and 2 are taken: they mean that no report was made.
FOUND = 3
_VERDICTS = ("trouble", "unknown")


@dataclass(frozen=True)
class FailOn:
    """What --fail-on asked for. Empty `causes` means any cause.

    `least` is the lowest confidence that counts, as an index into CONFIDENCES. It is None if only verdicts
    were named, and then no finding matches.
    """

    verdicts: frozenset[str]
    causes: frozenset[str]
    least: int | None

    def matches(self, report: Report | directory.DirectoryReport) -> bool:
        return report.verdict in self.verdicts or any(
            self.least is not None
            and CONFIDENCES.index(each.confidence) >= self.least
            and (not self.causes or each.cause in self.causes)
            for each in report.findings
        )


def add_fail_on_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-on",
        type=_parse,
        metavar="WHAT",
        help=f"exit with {FOUND} on the verdict trouble or unknown, or on a finding: any, one that is at "
        "least possible, likely or proven, or one with a given cause; "
        "join them with commas, as in likely,dirty-backlog",
    )


def _parse(text: str) -> FailOn:
    words, causes = (
        [word.strip() for word in text.split(",")],
        dict.fromkeys([*get_args(Cause), *get_args(directory.Cause)]),
    )
    for word in words:
        if word not in ("any", *_VERDICTS, *CONFIDENCES, *causes):
            raise argparse.ArgumentTypeError(
                f"{word!r} is not any, a verdict ({', '.join(_VERDICTS)}), a confidence "
                f"({', '.join(CONFIDENCES)}) or a cause ({', '.join(causes)})"
            )
    least = min((index for index, word in enumerate(CONFIDENCES) if word in words), default=0)
    named = frozenset(() if "any" in words else set(words) & set(causes))
    verdicts = frozenset(words) & frozenset(_VERDICTS)
    return FailOn(verdicts, named, None if verdicts.issuperset(words) else least)
