"""Split a line of stderr, syslog or csvlog into its prefix, its level and its message."""

import csv
import re
from dataclasses import dataclass
from typing import Literal

from ckpttrace.postgres.log.clock import Timestamp
from ckpttrace.postgres.log.messages import ENGLISH
from ckpttrace.postgres.log.stamps import ANY_STAMP, find_pid, find_stamp
from ckpttrace.postgres.log.types import LogFormat
from ckpttrace.postgres.log.wording import CLIENT_LEVELS, SERVER_LEVELS

Author = Literal["server", "client", "unknown"]

# No checkpoint message is near this long with its prefix, so the rest of a line is never looked at.
LINE_CHARS = 4096
# The CONTEXT of a message from PL/pgSQL's RAISE holds this.
RAISED = " at RAISE"


@dataclass(frozen=True, slots=True)
class LogRecord:
    """One line of a log, split into its parts.

    `author` is `client` for text that a session can choose, and `unknown` if the level is not recognised.
    `level` is empty for what may be a later line of a statement. `statement` is the one that the message is
    about, in a format that has a field for it.
    """

    format: LogFormat
    author: Author
    text: str
    stamp: Timestamp | None
    pid: int | None
    level: str = ""
    statement: str = ""


# A label is a level with its colon, as in `LOG:  `. Only a line's first counts; a later one is part of its
# message.
LABEL = re.compile(
    rf"(?:(?P<server>{SERVER_LEVELS})[1-5]? ?:(?:\s+|$)(?:00000: )?"
    rf"|(?P<client>{CLIENT_LEVELS}) ?:  |(?P<squeezed>STATEMENT|CONTEXT|DETAIL|QUERY): "
    r"|[^\x00-\x7f][@-~]? ?:  )"
)
# A spreadsheet may have changed the separator and the quoting, and made the SQLSTATE a number.
_CSV_LEVEL = re.compile(
    r"""(?P<sep>[,;\t|]) *"?(?P<level>[^\d\s,;|"]{2,24})[1-5]?"? *(?P=sep) *"""
    r""""?(?P<state>[0-9A-Z]{5}|0(?:[.,]0+)?)"? *(?P=sep) *"""
)
_CSV_TEXT = re.compile(r'"((?:[^"]|"")*)')
_CSV_CLIENT = re.compile(r'[,;\t|] *"?(?:client backend|parallel worker|background worker)\b')
_SESSION_ID = re.compile(r"""[,;\t|] *"?[0-9a-f]{8}\.[0-9a-f]{1,8}\b""")
_SERVER_LEVEL = re.compile(SERVER_LEVELS, re.I)
_SYSLOG_TAG = re.compile(r"^<\d+>|\w\[\d+\]: ")
# Later lines of a statement. Syslog numbers them straight after its tag, and the others indent them.
_CONTINUED = re.compile(
    r"(?:\[(\d+)\]:| - -) \[(?!\1-)\d+-(?:[2-9]|\d\d+)\] |(?:\]:|\]|\||Z| - -| F) (?:\t|#011)"
)
_ESCAPE = re.compile(r"\x1b\[[\d;]*[mK]")
_QUOTE_MARKS = re.compile(r"^(?:\s*[>|#*`]+)*\s*")


def tidy(line: str) -> str:
    """`line` without the indent, quote marks, colours and ellipsis that pasting adds."""
    line = _ESCAPE.sub("", line[:LINE_CHARS])
    return _QUOTE_MARKS.sub("", line, count=1).rstrip().rstrip("`").removesuffix(" ...")


def read_record(line: str) -> LogRecord | None:
    """The record that a tidied `line` opens, or None if it has no level."""
    label = LABEL.search(line)
    if level := _csv_level(line[: label.start()] if label else line):
        return _csv_record(line, level)
    if not label:
        return None
    prefix, text = line[: label.start()], line[label.end() :]
    author: Author = "server" if label["server"] else "unknown"
    continued = _CONTINUED.search(prefix)
    if label["client"] or label["squeezed"] or continued:
        author = "client"
    if prefix.count('"') % 2:
        # The whole line is a quoted field of some export.
        text = text.partition('"')[0]
    form: LogFormat = "syslog" if _SYSLOG_TAG.search(prefix) else "stderr"
    word = "" if continued else label["server"] or label["client"] or label["squeezed"] or ""
    return LogRecord(form, author, text, find_stamp(prefix), find_pid(prefix), word)


def read_bare(line: str) -> LogRecord:
    """Read a line that has no level: a message that was copied alone, or with only its timestamp."""
    opening = ENGLISH.search(line)
    prefix = line[: opening.start()] if opening else ""
    quoted = "'" in prefix or "--" in prefix or _CONTINUED.search(prefix)
    text, _, later_cells = line[len(prefix) :].partition('"')
    stamp = find_stamp(prefix) or (find_stamp(later_cells) if later_cells[:1] in (",", ";", "\t") else None)
    return LogRecord("bare", "client" if quoted else "server", text, stamp, find_pid(prefix))


def opens_record(line: str) -> bool:
    """Whether `line` cannot be the rest of the line before it."""
    return bool(ANY_STAMP.search(line) or LABEL.search(line) or ENGLISH.search(line))


def is_server_level(level: str) -> bool:
    return bool(_SERVER_LEVEL.fullmatch(level.rstrip("12345")))


def _csv_level(line: str) -> re.Match[str] | None:
    """Find csvlog's level and SQLSTATE, in columns 12 and 13. A database and a five-digit pid look alike."""
    start = 0
    while level := _CSV_LEVEL.search(line, start):
        if line.count(level["sep"], 0, level.start()) >= 10:
            break
        start = level.start() + 1
    return level


def _csv_record(line: str, level: re.Match[str]) -> LogRecord:
    separator, rest = level["sep"], line[level.end() :]
    quoted = _CSV_TEXT.match(rest)
    text = quoted[1].replace('""', '"') if quoted else re.split(f"[{separator}] *[{separator}]", rest)[0]
    prefix = line[: level.start()]
    by_client = _CSV_CLIENT.search(rest, quoted.end() if quoted else len(text))
    author: Author = "server" if is_server_level(level["level"]) else "unknown"
    # The session id ends in the process id, and is found wherever its column has moved to. The time
    # after it is the session's start, which must not stand in for a log_time that a spreadsheet mangled.
    stamp = find_stamp(_SESSION_ID.split(prefix)[0])
    author = "client" if by_client else author
    word = "" if RAISED in rest else level["level"]
    # The statement is the sixth field after the message.
    later = next(csv.reader(rest.splitlines()[:1], delimiter=separator), []) if word == "ERROR" else []
    return LogRecord("csvlog", author, text.strip(), stamp, find_pid(prefix), word, "".join(later[6:7]))
