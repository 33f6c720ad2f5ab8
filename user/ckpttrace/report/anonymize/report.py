"""Replace the names that do not come from a trace: those of input files, and lines quoted from them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.anonymize.aliases import Aliases

# From the first quotation mark to the last, since a quoted line may hold more of them.
_QUOTED = re.compile(r'".*"', re.DOTALL)
_PASSED_OVER = re.compile(r"(?<=^Passed over)(.*?):.*", re.DOTALL)


def anonymous_sentences(sentences: list[str], aliases: Aliases, inputs: Sequence[str]) -> list[str]:
    longest_first = "|".join(map(re.escape, sorted(inputs, key=len, reverse=True)))
    any_input = re.compile(rf"(?<![\w./-])(?:{longest_first})(?![\w/-])")
    named = (any_input.sub(lambda found: aliases.of("input", found[0]), each) for each in sentences)
    return [_QUOTED.sub('"..."', _PASSED_OVER.sub(r"\1: some files.", each)) for each in named]


def anonymize_report(report: Report, aliases: Aliases, inputs: Sequence[str]) -> Report:
    """Anonymize a report whose traces are already anonymized. `inputs` names every file that was opened."""

    def names(paths: list[str]) -> list[str]:
        return [aliases.of("input", path) for path in paths]

    def prose(sentences: list[str]) -> list[str]:
        return anonymous_sentences(sentences, aliases, inputs)

    log, throughput = report.log, report.throughput
    failures = log.failures if log else []
    paths = {each.name: aliases.path(each.name) for each in failures if each.name}

    def evidence(sentence: str) -> str:
        for path, alias in paths.items():
            sentence = sentence.replace(f"({path})", f"({alias})")
        return sentence

    failures = [replace(each, name=each.name and paths[each.name]) for each in failures]
    return replace(
        report,
        recordings=[replace(each, path=aliases.of("input", each.path)) for each in report.recordings],
        log=log and replace(log, inputs=names(log.inputs), unreadable=[], failures=failures),
        findings=[replace(each, evidence=[*map(evidence, each.evidence)]) for each in report.findings],
        throughput=throughput
        and replace(throughput, inputs=names(throughput.inputs), notes=prose(throughput.notes)),
        quality=replace(report.quality, warnings=prose(report.quality.warnings)),
    )
