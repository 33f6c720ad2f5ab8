"""One log, as people save, pack, export and paste it. Every form gives the same three checkpoints."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import tarfile
import textwrap
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckpttrace.decode import encoding_of, whole_lines
from ckpttrace.postgres.log.scan import scan
from ckpttrace.trace.blocks import zstd
from tests.support.logs import LOG, THREE, essence, report_on

LINES = LOG.splitlines()


def each_line(change):
    return "".join(f"{change(line)}\n" for line in LINES)


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log/postgresql.log", data)
    return packed.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("log/postgresql.log.1")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def parts(line):
    """Its time as ISO 8601, its pid and its message."""
    day, time, _, pid, _, message = line.split(maxsplit=5)
    return f"{day}T{time}Z", pid.strip("[]"), message


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def csvlog(line, state="00000"):
    _, pid, message = parts(line)
    session = f"67c2da00.{int(pid):x}"
    began = "2025-03-01 09:00:00 UTC"
    return [line[:27], "", "", pid, "", session, 1, "", began, "", 0, "LOG", state, message, *[""] * 12]


def entries():
    return [{"textPayload": line[28:], "timestamp": parts(line)[0], "labels": {"a": "b"}} for line in LINES]


FORMS = {
    "crlf": LOG.replace("\n", "\r\n"),
    "cr": LOG.replace("\n", "\r"),
    "no last newline": LOG.rstrip(),
    "blank lines": LOG.replace("\n", "\n\n"),
    "nuls from a rotation": "\0" * 100_000 + LOG,
    **{
        name: LOG.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "gzip": gzip.compress(LOG.encode()),
    "bzip2": bz2.compress(LOG.encode()),
    "xz": lzma.compress(LOG.encode()),
    "zstd": zstd.compress(LOG.encode()),
    "pzstd": b"\x50\x2a\x4d\x18\4\0\0\0size" + zstd.compress(LOG.encode()),
    "zip in gzip": gzip.compress(zipped(LOG.encode())),
    "zip": zipped(LOG.encode()),
    "gzip in tar.gz": tarred(gzip.compress(LOG.encode("utf-16"))),
    "newest first": "\n".join(reversed(LINES)),
    "twice": LOG + LOG,
    "every line twice": each_line(lambda line: f"{line}\n{line}"),
    "after a long statement": "\tAND x = 1\n" * 20_000 + LOG,
    "indented": each_line("    {}".format),
    "indented by tabs": each_line("\t{}".format),
    "quoted": each_line("> > {}".format),
    "in a mail": f"Hi,\nthe checkpoint complete lines are below:\n```\n{LOG}```\nThanks\n",
    "no-break spaces": LOG.replace(" ", "\xa0"),
    "blanks squeezed": LOG.replace("  ", " "),
    "lower case": LOG.lower(),
    "upper case": LOG.upper(),
    "decimal commas": each_line(lambda line: line.replace(".", ",")),
    "grep -n": each_line("postgresql-2025-02-28_000000.log:1234:{}".format),
    "grep --color": LOG.replace("checkpoint", "\x1b[01;31m\x1b[Kcheckpoint\x1b[m\x1b[K"),
    "docker compose": each_line("db-1  | {}".format),
    "kubernetes": each_line(lambda line: f"{parts(line)[0]} stderr F {line}"),
    "journalctl": each_line(lambda line: f"Mar 01 {line[11:19]} db docker[5]: {line}"),
    "docker json": each_line(lambda line: json.dumps({"log": line + "\n", "time": parts(line)[0]})),
    "cloud export": json.dumps(entries()),
    "indented export": json.dumps(entries()[::-1], indent=2),
    "cloudwatch": json.dumps(
        {"events": [{"timestamp": 1740823200000, "message": x} for x in LINES]}, indent=4
    ),
    "whole file in one string": json.dumps({"LogFileData": LOG, "Marker": "0"}, indent=4),
    "azure": each_line(lambda line: json.dumps({"properties": {"errorLevel": "LOG", "message": line}})),
    "export as csv": table([["timestamp", "message"], *([parts(line)[0], line] for line in LINES)]),
    "csvlog": table(map(csvlog, LINES)),
    "csvlog by a spreadsheet": "Log\n;;\n" + table((csvlog(line, "0") for line in LINES), delimiter=";"),
    "csvlog with tabs": table(map(csvlog, LINES), delimiter="\t"),
    "csvlog with blanks": re.sub(r",(?! )", ", ", table(map(csvlog, LINES))),
    "csvlog all quoted": table(map(csvlog, LINES), quoting=csv.QUOTE_ALL),
}


@pytest.mark.parametrize("form", FORMS)
def test_form(tmp_path, form):
    report = report_on(tmp_path, FORMS[form])
    assert essence(report) == THREE
    assert report.quality.warnings == []


@pytest.mark.parametrize("quote", ["", "> "])
def test_wrapped_by_a_mailer_at_any_width(tmp_path, quote):
    for width in range(40, 135):
        text = each_line(lambda line: textwrap.indent(textwrap.fill(line, width), quote))  # noqa: B023
        assert essence(report_on(tmp_path, text)) == THREE, width


def test_wrapped_by_a_terminal_at_any_width(tmp_path):
    for width in range(60, 135):
        text = "".join(f"{line[at : at + width]}\n" for line in LINES for at in range(0, len(line), width))
        assert essence(report_on(tmp_path, text)) == THREE, width


def test_a_line_cut_anywhere_is_read_rightly_or_counted(tmp_path):
    whole = report_on(tmp_path, LINES[2]).checkpoints[0].server
    for length in range(LINES[2].index("complete") + 8, len(LINES[2])):
        report = report_on(tmp_path, LINES[2][:length])
        assert len(report.checkpoints) + report.log.unreadable_lines == 1, length
        for each in report.checkpoints:
            assert all(value in (None, getattr(whole, name)) for name, value in vars(each.server).items())


@given(st.integers(0, len(LINES)), st.integers(0, len(LINES)), st.booleans())
def test_rotated_and_overlapping_files_in_any_order(tmp_path_factory, one, other, backwards):
    pieces = ["\n".join(LINES[: max(one, other)]), "\n".join(LINES[min(one, other) :])]
    pieces = [piece for piece in (pieces[::-1] if backwards else pieces) if piece]
    assert essence(report_on(tmp_path_factory.mktemp("rotated"), *pieces)) == THREE


@settings(max_examples=25)
@given(st.integers(1, 70_000), st.sampled_from(["crlf", "utf-16", "indented export", "csvlog"]))
def test_the_size_of_a_read_changes_nothing(size, form):
    data = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    data *= 20

    def events(step):
        blocks = (data[at : at + step] for at in range(0, len(data), step))
        head = b"".join(whole_lines("log", [data[:4096]], encoding_of(data)))
        return scan("log", head, whole_lines("log", blocks, encoding_of(data))).events

    assert events(size + 50) == events(len(data)) != []
