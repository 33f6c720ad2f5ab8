"""Read the text of one checkpoint message, in any language and any version."""

import re
from dataclasses import dataclass
from typing import Literal

from ckpttrace.postgres.checkpoint.types import ServerFigures
from ckpttrace.postgres.log.failures import LoggedError
from ckpttrace.postgres.log.wording import CHECKPOINT, FLAGS, RESTARTPOINT, TOO_FREQUENT

Kind = Literal["checkpoint", "restartpoint"]


@dataclass(frozen=True, slots=True)
class StartingMessage:
    """`checkpoint starting:`. In an unknown language `kind` is None, and it counts only with its end."""

    kind: Kind | None
    flags: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class CompleteMessage:
    """`newest_version` is the last that words the message so, for a server before 10."""

    kind: Kind
    flags: tuple[str, ...]
    figures: ServerFigures
    lsn: str | None
    newest_version: float | None = None


@dataclass(frozen=True, slots=True)
class SyncMessage:
    path: str
    seconds: float


@dataclass(frozen=True, slots=True)
class TooFrequent:
    seconds_apart: int | None


@dataclass(frozen=True, slots=True)
class UnreadableMessage:
    """A message that begins like a checkpoint's, but whose figures cannot be read."""


Message = StartingMessage | CompleteMessage | SyncMessage | TooFrequent | LoggedError | UnreadableMessage

ENGLISH = re.compile(r"(checkpoint|restartpoint)\s*(starting|complete|sync)\b", re.I)

_INT = r"(?<![\d.,])(\d{1,15})"
_SECONDS = r"(\d{1,9}[.,]\d{3})(?!\d)"
# The words before the first colon. Digits or quotes there belong to some other message.
_OPENING = re.compile(r"""([^\d:：'"<>=]{2,60})[:：]\s*""", re.A)
# What an export puts after a message: the next cell of a table, a closing quote, or markup.
_CLOSER = re.compile(r"[|\t'\"<\\{]")
_FLAG = re.compile(r"[a-z][a-z-]*")
_SYNCED = re.compile(
    r"checkpoint\s*sync:\s*number=\d+\s*file=(\S+?)\s*time=(\d{1,12}[.,]\d+)\s*ms", re.I | re.A
)
_FREQUENT = re.compile(
    r"""(?:(?!: )[^\d'"]){0,80}?(?:"""
    + "|".join(map(re.escape, TOO_FREQUENT))
    + r")(?:\D{0,40}(\d{1,9})\D)?",
    re.I | re.A,
)
_LSN = re.compile(r"lsn=([0-9A-F]+/[0-9A-F]+)", re.I)

# English is read by name, so a later version may add or move fields.
_NAMED = {
    name: re.compile(pattern, re.I | re.A)
    for name, pattern in {
        "buffers": rf"wrote\s*{_INT}\s*buffers",
        "slru": rf"{_INT}\s*SLRU\s*buffers",
        "added": rf"{_INT}\s*(?:WAL|transaction\s*log)\s*file\(s\)\s*added",
        "removed": rf",\s*{_INT}\s*removed",
        "recycled": rf",\s*{_INT}\s*recycled",
        "write": rf"write={_SECONDS}",
        "sync": rf"sync={_SECONDS}",
        "total": rf"total={_SECONDS}",
        # A number at the very end of a line may have been cut, so it counts only in a line that someone
        # shortened on purpose, which has no "added".
        "files": rf"^(?!.*added).*files={_INT}|files={_INT}\s*[,;]",
        "longest": rf"longest={_SECONDS}",
        "distance": rf"distance={_INT}\s*kB",
        "estimate": rf"estimate={_INT}\s*kB",
    }.items()
}

# Translations keep the order of the numbers. The groups are those of _NAMED, in its order.
_GAP = r"\D{1,80}"
_PERCENT = r"[(（]\d{1,4}[.,]\d\s?%[)）]"
_SHAPE = re.compile(
    rf"""[^\d'"]{{0,80}}{_INT}\D{{0,40}}{_PERCENT}(?:(?=.{{0,80}}SLRU){_GAP}(\d{{1,15}}))?"""
    + rf"{_GAP}(\d{{1,15}})" * 3
    + rf"{_GAP}{_SECONDS}" * 3
    + rf"(?:{_GAP}(\d{{1,15}}){_GAP}{_SECONDS}{_GAP}\d+[.,]\d{{3}}"
    + rf"(?:\D{{0,9}}[;；,，]{_GAP}(\d{{1,15}}) ?[^\d\s.,]{_GAP}(\d{{1,15}}) ?[^\d\s.,])?)?",
    re.A,
)
# Each of the three times is rounded up to a millisecond.
_ROUNDING_S = 0.003


def read_message(text: str, more: list[str]) -> Message | None:
    """What `text` says, or None if it is not about a checkpoint.

    `more` are the lines after it that open no record: its rest, if a mailer or a terminal wrapped it.
    """
    # The message never has two numbers with only blanks between them, so joining the lines without a blank is
    # safe, and it mends a number that was wrapped.
    whole = text + "".join(more)
    if synced := _SYNCED.match(whole):
        return SyncMessage(synced[1], round(float(synced[2].replace(",", ".")) / 1000, 6))
    english = ENGLISH.match(" ".join([text, *more[:1]])) or ENGLISH.match(whole)
    if not english and (frequent := _FREQUENT.match(" ".join([text, *more]))):
        return TooFrequent(int(frequent[1]) if frequent[1] else None)
    opening = _OPENING.match(whole)
    if not opening:
        return UnreadableMessage() if english else None
    kind = _kind(opening[1])
    rest = whole[opening.end() :]
    if english and kind and english[2].lower() == "complete":
        return _complete_by_name(kind, rest, " ".join([text, *more])) or UnreadableMessage()
    if english and english[2].lower() == "sync":
        return UnreadableMessage()
    if (flags := _flags(text, more, any_word=bool(english))) is not None:
        return StartingMessage(kind, flags)
    if english:
        return UnreadableMessage()
    before_numbers = re.split(r"\d", rest, maxsplit=1)[0]
    if _kind(before_numbers):
        return None  # "statement: -- checkpoint complete: ..."
    if complete := _complete_by_shape(kind or "checkpoint", rest):
        return complete
    return UnreadableMessage() if kind and re.match(rf"\D{{0,80}}\d+\D{{0,40}}{_PERCENT}", rest) else None


def _kind(words: str) -> Kind | None:
    if RESTARTPOINT.search(words):
        return "restartpoint"
    return "checkpoint" if CHECKPOINT.search(words) else None


def _flags(text: str, more: list[str], *, any_word: bool) -> tuple[str, ...] | None:
    """The flags after `starting:`, or None if the words there are not flags.

    Wrapped lines are joined for as long as that gives only known flags. With `any_word`, unknown words on the
    first line count too, since a later version may add flags.
    """

    def after_colon(line: str) -> list[str] | None:
        opening = _OPENING.match(line)
        if not opening:
            return None
        rest = line[opening.end() :]
        return (_CLOSER.split(rest)[0] if any_word else rest).lower().split()

    for count in range(min(len(more), 2), -1, -1):
        for glue in (" ", ""):
            words = after_colon(glue.join([text, *more[:count]]))
            if words and FLAGS.issuperset(words):
                return tuple(words)
    words = after_colon(text)
    if not any_word or words is None or not all(_FLAG.fullmatch(word) for word in words):
        return None
    cut_short = words and words[-1] not in FLAGS and any(flag.startswith(words[-1]) for flag in FLAGS)
    return None if cut_short else tuple(words)


def _complete_by_name(kind: Kind, rest: str, spaced: str) -> CompleteMessage | None:
    found = {
        name: match[match.lastindex or 1] if (match := each.search(rest)) else None
        for name, each in _NAMED.items()
    }
    if not all(found[name] for name in ("buffers", "write", "sync", "total")):
        return None
    # A second `wrote N buffers` means that two records ran together, and the fields could be either's.
    if len(_NAMED["buffers"].findall(rest)) > 1:
        return None
    flags = re.search(r"complete:([a-z\s-]*):", spaced, re.I)
    return _complete(kind, tuple(flags[1].lower().split()) if flags else (), found, rest)


def _complete_by_shape(kind: Kind, rest: str) -> CompleteMessage | None:
    match = _SHAPE.match(rest)
    if not match:
        return None
    words = rest.partition(":")[0].split()
    flags = tuple(words) if FLAGS.issuperset(words) else ()
    complete = _complete(kind, flags, dict(zip(_NAMED, match.groups(), strict=True)), rest)
    figures = complete.figures
    if (figures.write_s or 0) + (figures.sync_s or 0) > (figures.total_s or 0) + _ROUNDING_S:
        return None  # The times are not in the order that was assumed.
    return complete


def _complete(kind: Kind, flags: tuple[str, ...], found: dict[str, str | None], rest: str) -> CompleteMessage:
    def count(name: str, unit: int = 1) -> int | None:
        value = found[name]
        return int(value) * unit if value else None

    def seconds(name: str) -> float | None:
        value = found[name]
        return float(value.replace(",", ".")) if value else None

    figures = ServerFigures(
        buffers=count("buffers"),
        slru_buffers=count("slru"),
        write_s=seconds("write"),
        sync_s=seconds("sync"),
        total_s=seconds("total"),
        sync_files=count("files"),
        longest_sync_s=seconds("longest"),
        wal_added=count("added"),
        wal_removed=count("removed"),
        wal_recycled=count("recycled"),
        distance_bytes=count("distance", 1024),
        estimate_bytes=count("estimate", 1024),
    )
    lsn = _LSN.search(rest)
    newest = None
    if re.search(r"transaction\s*log", rest):
        # distance= came with 9.5. A line without average= may have lost it to a cut.
        newest = 9.4 if "average=" in rest and "dist" not in rest else 9.6
    return CompleteMessage(kind, flags, figures, lsn[1].upper() if lsn else None, newest)
