"""Take records out of JSON: jsonlog, and whatever a cloud service, an operator or a collector wraps."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ckpttrace.postgres.log.clock import Timestamp, merged_stamp
from ckpttrace.postgres.log.records import RAISED, LogRecord, is_server_level, read_bare, read_record, tidy
from ckpttrace.postgres.log.stamps import find_stamp

# Keys are compared in lower case, without "_" and "@". Each list is in order of preference.
_TEXT_KEYS = (
    *("message", "textpayload", "log", "msg", "body", "line", "content", "logfiledata", "raw"),
    *("eventmessage", "value"),
)
_TIME_KEYS = ("logtime", "timestamp", "time", "timegenerated", "ts", "realtimetimestamp", "date")
_LEVEL_KEYS = ("errorseverity", "errorlevel")
_PID_KEYS = ("pid", "processid")
# The backend types that log checkpoints. Up to PostgreSQL 14, the startup process ends recovery with one.
_CHECKPOINTERS = ("checkpointer", "startup", "standalone backend", "")
_MAX_DEPTH = 12

_OPENS_WITH_TIME = re.compile(r"\W{0,3}\d{4}")
OPENS_JSON = re.compile(r'\{\s*"')
_DECODER = json.JSONDecoder(strict=False)


def decode_json(text: str, start: int) -> list[Any]:
    """The objects that follow one another from `start`, as far as they are well formed."""
    values: list[Any] = []
    while opening := OPENS_JSON.search(text, start):
        if values and text[start : opening.start()].strip(", \t"):
            break
        value, start = decode_object(text, opening.start())
        if value is None:
            break
        values.append(value)
    return values


def decode_object(text: str, start: int = 0) -> tuple[Any, int]:
    """The object at `start` and where it ends, or None if it is malformed."""
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start


def unwrap(value: Any, outer: Timestamp | None = None, depth: int = 0) -> Iterator[LogRecord]:
    """Every log record in a JSON value. One without a timestamp takes that of the object around it."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, list):
        for item in value:
            yield from unwrap(item, outer, depth + 1)
    if isinstance(value, str) and read_record(tidy(value)):
        # Loki pairs each line with its time in a list.
        yield from _from_text(value, {}, outer, depth)
    if not isinstance(value, dict):
        return
    fields = {key.lower().replace("_", "").lstrip("@"): item for key, item in value.items()}
    stamp = merged_stamp(next(filter(None, (_stamp(fields.get(key)) for key in _TIME_KEYS)), None), outer)
    nested = [item for item in value.values() if isinstance(item, dict | list)]
    text = next((fields[key] for key in _TEXT_KEYS if isinstance(fields.get(key), str)), None)
    if text is not None:
        yield from _from_text(text, fields, stamp, depth)
    yield from unwrap(nested, stamp, depth + 1)


def _from_text(text: str, fields: dict[str, Any], stamp: Timestamp | None, depth: int) -> Iterator[LogRecord]:
    pid = next((str(fields[key]) for key in _PID_KEYS if key in fields), "")
    process = int(pid) if pid.isascii() and pid.isdigit() and len(pid) < 11 else None
    level = next((str(fields[key]) for key in _LEVEL_KEYS if key in fields), None)
    if level is not None and ("backendtype" in fields or not _OPENS_WITH_TIME.match(text)):
        # In jsonlog the level is a field of its own, so `text` is the message without any prefix.
        ours = is_server_level(level) and str(fields.get("backendtype", "")).lower() in _CHECKPOINTERS
        level = "" if RAISED in str(fields.get("context")) else level
        message = tidy(text.replace("\n", " "))
        statement = str(fields.get("statement") or fields.get("query") or "")
        yield LogRecord("json", "server" if ours else "client", message, stamp, process, level, statement)
        return
    if OPENS_JSON.match(text):
        yield from unwrap(decode_json(text, 0), stamp, depth + 1)
        return
    for number, line in enumerate(text.split("\n")):
        record = read_record(tidy(line))
        continued = line.startswith("\t") or (number > 0 and not record)
        record = record or read_bare(tidy(line))
        yield replace(
            record,
            format="json",
            author="client" if continued else record.author,
            level="" if continued else record.level,
            stamp=merged_stamp(record.stamp, stamp),
            pid=record.pid or process,
        )


def _stamp(value: Any) -> Timestamp | None:
    """A date and time, or a count of seconds, milliseconds, microseconds or nanoseconds since 1970."""
    if not isinstance(value, str | int | float):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return find_stamp(str(value)[:100])
    for unit in (1, 1e3, 1e6, 1e9):
        if 9e8 < number / unit < 4e9:
            return Timestamp(number / unit, offset=0)
    return None
