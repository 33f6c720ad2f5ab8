"""Find the checkpoint messages and the signs of harm in one log file, without looking at its other lines.

One multi-pattern search runs over each chunk. Only a line that it hits is parsed, with its neighbours
where the record was wrapped or is indented JSON.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from ckpttrace.postgres.log import notices
from ckpttrace.postgres.log.clock import Timestamp
from ckpttrace.postgres.log.envelopes import OPENS_JSON, decode_json, decode_object, unwrap
from ckpttrace.postgres.log.events import LogEvents
from ckpttrace.postgres.log.failures import read_failure
from ckpttrace.postgres.log.limits import CrowdedLines, is_crowded
from ckpttrace.postgres.log.messages import ENGLISH, Message, UnreadableMessage, read_message
from ckpttrace.postgres.log.records import (
    LABEL,
    LINE_CHARS,
    RAISED,
    LogRecord,
    opens_record,
    read_bare,
    read_record,
    tidy,
)
from ckpttrace.postgres.log.stamps import ANY_STAMP
from ckpttrace.postgres.log.wording import ANCHORS, SERVER_LEVELS
from ckpttrace.trace.blocks import zstd

# This much text is kept on both sides of the part being searched, so that a record may cross a chunk's edge.
_MARGIN = 16 << 10
# A long line is searched in steps, which bounds the list of hits.
_STEP = 1 << 19
_ANCHOR_BYTES = max(len(anchor.encode()) for anchor in (*ANCHORS, *notices.ANCHORS))
_WRAPPED_LINES = 10
_EDGE_LINES = 40
_JSON_MEMBER = re.compile(r'\s*"[^"]+"\s*:\s*"')
_JSON_OPENS = re.compile(rb'^[ \t]*(?:\[ *|"[^"\n]+" *: *(?:\[ *)?|\}, *)?\{ *$', re.M)
# A level and two blanks, csvlog's session id and line number, or jsonlog's key for the level.
_TYPICAL = re.compile(
    rf"(?:{SERVER_LEVELS}|ERROR|FATAL|STATEMENT):  \S|,[0-9a-f]{{8}}\.[0-9a-f]+,\d+,|\"error_severity\\?\""
)
_BEFORE_DATE = re.compile(r"(?<=\s)(?=\[?\d{4}-\d\d-\d\d \d\d:)")
_NAMES_STATEMENT = re.compile(r"(?:CONTEXT|STATEMENT):  ")


def is_log(head: bytes) -> bool:
    """Whether these first lines hold a record of PostgreSQL's."""
    return bool(_TYPICAL.search(head.decode()))


def scan(name: str, head: bytes, chunks: Iterable[bytes], crowded: CrowdedLines | None = None) -> LogEvents:
    """The events of a log whose first lines are `head`, and whose whole text is `chunks`."""
    scanner = LogScanner(name, head, crowded)
    for chunk in chunks:
        scanner.feed(chunk)
    return scanner.finish()


class LogScanner:
    """Scans one file: call `feed` with each chunk, then `finish` for its events.

    Lines are counted far faster than they are read. So while chunks are crowded with lines to read, they are
    only counted and put aside, and a flood is refused before time is spent on it.
    """

    def __init__(self, name: str, head: bytes, crowded: CrowdedLines | None = None) -> None:
        self.log = LogEvents(name)
        self._crowded, self._in_crowd = crowded or CrowdedLines(), False
        self._aside: list[bytes] = []
        self._lines_aside = 0
        # Slow statements thin out as they are read, so durations count only once some prove to be none.
        self._false_durations = False
        self.window = b""
        self.searched = 0  # The window has been searched up to here,
        self.taken = 0  # and lines before this belong to a record that has been read.
        lines = _lines(head)[:_EDGE_LINES]
        flush_left = [record for line in lines if line[:1].strip(" \t>") for record in _records_of(line)]
        # As the server writes them, a statement's later lines start with a tab, or are inside CSV quotes.
        self.tab_continues = any(record.format != "json" for record in flush_left)
        self.is_csv = bool(flush_left) and flush_left[0].format == "csvlog"
        self.log.edges += _stamps(lines)[:1]

    def feed(self, chunk: bytes) -> None:
        if self._in_crowd and is_crowded(lines := self._count(chunk), len(chunk)):
            self._aside.append(zstd.compress(chunk, 1))
            self._lines_aside += lines
            self._crowded.check(self.log.name, self._lines_aside)
        else:
            self._catch_up()
            self._read_chunk(chunk)

    def _count(self, chunk: bytes) -> int:
        """About how many of the lines would be read."""
        count = 0
        for start in range(0, len(chunk), _STEP):
            part = memoryview(chunk)[start : start + _STEP]
            hits = _anchors(part) + (self._durations(part) if self._false_durations else [])
            line_ends = np.flatnonzero(np.frombuffer(part, np.uint8) == ord("\n"))
            count += int(np.count_nonzero(np.bincount(np.searchsorted(line_ends, hits))))
        return count

    def _durations(self, text: memoryview) -> list[int]:
        """Where the long durations are. A log may give every statement's, so the rest are passed over."""
        return [
            each.start() for each in re.finditer(rb"duration: \d{%d}" % (len(str(self.log.slow_s)) + 3), text)
        ]

    def _catch_up(self) -> None:
        aside, self._aside, self._lines_aside = self._aside, [], 0
        for chunk in aside:
            self._read_chunk(zstd.decompress(chunk))

    def _read_chunk(self, chunk: bytes) -> None:
        drop = self.window.rfind(b"\n", 0, max(self.searched - _MARGIN, 0)) + 1
        self.window = self.window[drop:] + chunk
        self.searched -= drop
        self.taken = max(self.taken - drop, 0)
        self._search(self.window.rfind(b"\n", 0, max(len(self.window) - _MARGIN, 0)) + 1)

    def finish(self) -> LogEvents:
        self._catch_up()
        self._search(len(self.window))
        self.log.edges += _stamps(_lines(self.window[-_MARGIN:])[1:][-_EDGE_LINES:])[-1:]
        return self.log

    def _search(self, stop: int) -> None:
        line_end, lines, durations, size = 0, 0, 0, stop - self.searched
        slow_before = self.log.slow_s, self.log.slow_count
        while self.searched < stop:
            step_end = min(self.searched + _STEP, stop)
            part = memoryview(self.window)[self.searched : min(step_end + _ANCHOR_BYTES, stop)]
            slow = self._durations(part)
            durations += len(slow)
            for hit in sorted(_anchors(part) + slow):
                position = self.searched + hit
                if position >= max(line_end, self.taken):
                    line_end = self.window.index(b"\n", position) + 1
                    self._read_line(self.window.rfind(b"\n", 0, position) + 1, line_end)
                    lines += 1
            self.searched = max(step_end, line_end, self.taken)
        self._in_crowd = is_crowded(lines, size)
        self._false_durations = durations > 0 and slow_before == (self.log.slow_s, self.log.slow_count)
        self._crowded.count += lines * self._in_crowd
        self._crowded.check(self.log.name)

    def _read_line(self, start: int, end: int) -> None:
        raw = self.window[start : end - 1].decode()
        line = tidy(raw)
        record = read_record(line)
        continued = (self.tab_continues and raw.startswith("\t")) or (
            self.is_csv and (not record or record.format != "csvlog")
        )
        if not continued and _is_json(line):
            self._read_json(raw, start, end)
            return
        if record and record.stamp and record.format == "stderr" and raw[0] not in " \t>":
            self.tab_continues = True
        if record and not continued and self._keep_harm(record, self._line_at(end)[0]):
            self.taken = end
            return
        following = list(self._lines_after(end))
        more = [text for text, _ in following]
        if not continued and (not record or not record.stamp):
            record = self._with_lines_before(line, record, start, more) or record
        record = record or read_bare(line)
        message = read_message(record.text, more)
        if message and not continued and record.author == "server" and self._read_run_together(raw):
            self.taken = end
            return
        if message and (continued or self._statement_follows(record, end)):
            record = replace(record, author="client")
        if self._keep(record, message, line, raw[: raw.find(line[:1])].count(">")):
            self.taken = following[-1][1] if following and not isinstance(message, UnreadableMessage) else end

    def _read_run_together(self, raw: str) -> bool:
        """Read several records that a paste ran together on one line. Returns whether this is such a line."""
        if len(ENGLISH.findall(raw)) < 2:
            return False
        lines = [tidy(piece) for piece in _BEFORE_DATE.split(raw)]
        records = [(record, line) for line in lines if (record := read_record(line))]
        if len(records) < 2 or any(record.format != "stderr" for record, _ in records):
            return False
        for record, line in records:
            if not self._keep_harm(record):
                self._keep(record, read_message(record.text, []), line)
        return True

    def _keep_harm(self, record: LogRecord, following: str = "") -> bool:
        """Store any failure or notice in the record, unless the `following` line shows that RAISE made it."""
        if RAISED in following:
            return False
        if failure := read_failure(record.level, record.text):
            self.log.add(record, failure, record.text)
        elif notice := notices.read_notice(record.level, record.text):
            self.log.add_notice(notice, record.stamp)
            # csvlog and jsonlog give an error's statement in a field, where stderr has a line for it.
            if record.statement and (asked := notices.read_notice("STATEMENT", record.statement)):
                self.log.add_notice(asked, record.stamp)
            return True
        return failure is not None

    def _keep(self, record: LogRecord, message: Message | None, line: str, quote_depth: int = 0) -> bool:
        """Store the message if it is the checkpointer's, and count it if it only looks so."""
        if message is None:
            return False
        # An English message under an unknown level is not the server's, which would have translated both.
        if record.author == "client" or (record.author == "unknown" and ENGLISH.match(record.text)):
            self.log.quoted += not isinstance(message, UnreadableMessage)
            return False
        if (
            isinstance(message, UnreadableMessage)
            and record.format == "bare"
            and not _has_fields(record.text)
        ):
            return False  # Prose around a paste: "the checkpoint complete lines are below".
        self.log.add(record, message, line, quote_depth)
        return True

    def _lines_after(self, end: int) -> Iterator[tuple[str, int]]:
        """The lines that may be the rest of a wrapped record, each with where it ends."""
        for _ in range(_WRAPPED_LINES):
            line, end = self._line_at(end)
            if not line or opens_record(line):
                return
            yield line, end

    def _line_at(self, start: int) -> tuple[str, int]:
        end = self.window.find(b"\n", start) + 1
        return tidy(self.window[start : min(end, start + LINE_CHARS)].decode(errors="ignore")), end

    def _with_lines_before(
        self, line: str, own: LogRecord | None, start: int, more: list[str]
    ) -> LogRecord | None:
        """The record of which `line` is a later part, if there is one."""
        best = None
        parts = [line]
        while start > self.taken and len(parts) < 5:
            start = self.window.rfind(b"\n", 0, start - 1) + 1
            before = self._line_at(start)[0]
            if not before or ((own or best) and LABEL.search(before)):
                break
            parts.insert(0, before)
            for glue in (" ", ""):
                record = read_record(glue.join(parts))
                if record and read_message(record.text, more):
                    if record.stamp:
                        return record
                    best = best or record
            if ANY_STAMP.search(before):
                break
        return None if own else best

    def _statement_follows(self, record: LogRecord, end: int) -> bool:
        """Whether the next line is this process's CONTEXT or STATEMENT, as it is after RAISE LOG."""
        line = self._line_at(end)[0]
        if record.pid is None or not _NAMES_STATEMENT.search(line):
            return False
        following = read_record(line)
        return following is not None and following.pid == record.pid

    def _read_json(self, raw: str, start: int, end: int) -> None:
        if _JSON_MEMBER.match(raw):
            records, end = self._enclosing_object(start, end)
        else:
            values = decode_json(raw, 0)
            records = list(unwrap(values)) if values else None
        self.taken = end
        if records is None:
            if ENGLISH.search(raw):
                self.log.add_unreadable(tidy(raw))
            return
        for record in records:
            if not self._keep_harm(record):
                self._keep(record, read_message(record.text, []), record.text)
        if not records and ENGLISH.search(raw):
            self.log.add_unreadable(tidy(raw))  # An envelope with an unknown key for the message.

    def _enclosing_object(self, start: int, end: int) -> tuple[list[LogRecord] | None, int]:
        """The records of the innermost indented object around this line that has a time, and its end."""
        best: tuple[list[LogRecord] | None, int] = (None, end)
        openings = list(_JSON_OPENS.finditer(self.window, max(start - _MARGIN, self.taken), start))
        for opening in reversed(openings[-12:]):
            brace = self.window.rindex(b"{", opening.start(), opening.end())
            text = self.window[brace : end + _MARGIN].decode(errors="ignore")
            value, length = decode_object(text)
            stop = brace + len(text[:length].encode())
            if stop < end - 1:
                continue
            records = list(unwrap(value))
            if any(record.stamp for record in records):
                return records, stop
            best = best if best[0] else (records, stop)
        return best


def _anchors(text: memoryview) -> list[int]:
    """Where the anchors are, in no order."""
    return [at for each in _searchers() for _, at, _ in each.find_matches_as_indexes(text)]


@cache
def _searchers() -> list[BytesAhoCorasick]:
    """The searchers for the anchors.

    The vectorised search takes at most 64 patterns, and a pattern under four bytes slows it sevenfold, so the
    short ones are searched for apart.
    """
    groups = [[each for each in ANCHORS if (len(each.encode()) < 4) == short] for short in (True, False)]
    return [
        BytesAhoCorasick(
            [anchor.encode() for anchor in group],
            matchkind=MatchKind.LeftmostFirst,
            implementation=Implementation.DFA,
        )
        for group in (*groups, notices.ANCHORS)
    ]


def _lines(text: bytes) -> list[str]:
    return text.decode(errors="ignore").split("\n")


def _is_json(line: str) -> bool:
    if _JSON_MEMBER.match(line):
        return True
    opening = OPENS_JSON.search(line)
    return bool(
        opening and not read_record(line[: opening.start()]) and line.count("'", 0, opening.start()) == 0
    )


def _records_of(raw: str) -> list[LogRecord]:
    line = tidy(raw)
    if _is_json(line):
        return list(unwrap(decode_json(raw, 0)))
    record = None if raw.startswith("\t") else read_record(line)
    return [record] if record else []


def _stamps(lines: list[str]) -> list[Timestamp]:
    return [record.stamp for line in lines for record in _records_of(line) if record.stamp]


def _has_fields(text: str) -> bool:
    return bool(re.match(r"\w+\s*\w+:", text))
