"""Logs as the consoles and command lines of managed services hand them out."""

import json
import textwrap

import pytest

from tests.support.logs import LOG, T0, THREE, checkpoint, complete, essence, report_on

LINES = [line for line in LOG.splitlines() if "checkpoint" in line]


def each(form):
    return "".join(form(line) + "\n" for line in LINES)


def parted(line):
    """The time in ISO 8601, and the bare message."""
    return line[:23].replace(" ", "T") + "Z", line.partition("LOG:  ")[2]


EXPORTS = {
    "Markdown table": each(lambda line: f"| {line[:23]} | {line} |"),
    "aws --output text": each(lambda line: f"EVENTS\t1740823200500\t{line}\t1740823200000"),
    "YAML": each(lambda line: "---\ntextPayload: '" + "\n  ".join(textwrap.wrap(line, 72)) + "'"),
    "HTML": each(lambda line: f"{line}<br>"),
    "RTF": each(lambda line: f"{line}\\"),
    "Logs Insights": json.dumps(
        {"results": [[{"field": "@message", "value": line}] for line in LINES]}, indent=4
    ),
    "Loki": json.dumps({"result": [{"values": [["1740823200000000000", line] for line in LINES]}]}),
    "event_message": json.dumps(
        [dict(zip(("timestamp", "event_message"), parted(line), strict=True)) for line in LINES], indent=2
    ),
    "message before time": each(lambda line: '"{1}",{0},db1'.format(*parted(line))),
    "run together": " ".join(LINES),
}


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_every_export_gives_the_same_checkpoints(tmp_path, text):
    report = report_on(tmp_path, text)
    assert (essence(report), report.quality.warnings) == (THREE, [])


def test_the_session_s_start_does_not_stand_in_for_a_mangled_time(tmp_path):
    row = f'00:27.3,,,77,,67c1a2b3.4d,5,,2025-02-01 10:00:00 UTC,,0,LOG,0,"{complete()}",,,checkpointer\n'
    assert [(c.start, c.buffers) for c in report_on(tmp_path, row).checkpoints] == [(None, 100)]


def test_lines_that_were_left_out_are_not_called_absent(tmp_path):
    text = LOG.splitlines(keepends=True)[0] + textwrap.indent(checkpoint(T0), "\t")
    (warning,) = report_on(tmp_path, text).quality.warnings
    assert "remove the tabs" in warning
