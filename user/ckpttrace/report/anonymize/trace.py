"""Make an anonymous copy of a trace. Only blocks and notes of known kinds are copied, so none can leak."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from ckpttrace.errors import Problem
from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.trace.blocks import Block, Damaged, json_lines, make_block, make_json_block
from ckpttrace.trace.columns import decode, encode
from ckpttrace.trace.facts import End, File, Label, Sample, Snapshot, Task
from ckpttrace.trace.kinds import Kind, Role
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import COLUMNS

NOTICE = "Names and query ids are aliases."
_REMARK = "A remark was removed, since it could hold a name."
_KERNEL_THREADS = (Role.KWORKER, Role.JOURNAL, Role.KERNEL)
_RELATION_WORDS = {"i": "index", "S": "sequence", "m": "view"}
# These notes hold no names: `record` keeps only listed settings and recognised lines of benchmark output.
_PLAIN_NOTES = {"server": ("version", "settings"), "forced": (), "output": ("line",)}
# A label is a hash of its names, and a query id of its statement, so either could confirm a guess.
_HASHES = ("who", "stack", "query")
_LABELLED = (Kind.WAIT, Kind.WAKE, Kind.USAGE, Kind.WORK)
_SAMPLE_PARTS = ("type", "waits", "counters", "slru")


def anonymize_trace(trace: Trace, aliases: Aliases) -> Trace:
    """A copy with aliases for names. Its events, its numbers and its file name are unchanged."""
    try:
        return Trace(_blocks(trace, aliases), trace.name, trace.damage)
    except (Damaged, msgspec.DecodeError) as why:
        raise Problem(f"{trace.name} is damaged: {why}", "copy it again as a binary file") from None


def _blocks(trace: Trace, aliases: Aliases) -> Iterator[Block]:
    # Under any other directory, even a number can be a private name.
    path = aliases.any_path if trace.snapshots[0].of_directories else aliases.path
    changes: dict[int, Callable[[str], object]] = {
        Kind.SNAPSHOT: lambda text: _snapshot(msgspec.json.decode(text, type=Snapshot), aliases, path),
        Kind.SAMPLE: msgspec.json.Decoder(Sample).decode,
        Kind.NOTE: lambda text: _note(text, aliases),
        Kind.FILE: lambda text: _file(msgspec.json.decode(text, type=File), path),
        Kind.TASK: lambda text: _task(msgspec.json.decode(text, type=Task), aliases),
        Kind.LABEL: lambda text: _label(msgspec.json.decode(text, type=Label), aliases),
        Kind.END: msgspec.json.Decoder(End).decode,
    }
    noticed = False
    for block in trace.blocks:
        if block.kind in _LABELLED:
            yield _renumbered(block, aliases)
        elif block.kind in COLUMNS:
            yield block
        elif change := changes.get(block.kind):
            lines = [(time, new) for time, text in json_lines(block) if (new := change(text))]
            if lines:
                yield make_json_block(block.kind, lines)
        if block.kind == Kind.SNAPSHOT and not noticed:
            noticed = True
            yield make_json_block(Kind.NOTE, [(trace.start, {"type": "remark", "text": NOTICE})])


def _snapshot(snapshot: Snapshot, aliases: Aliases, path: Callable[[str], str]) -> Snapshot:
    directory = snapshot.server.data_directory and "/" + aliases.of("cluster", snapshot.server.data_directory)
    return replace(
        snapshot,
        host=aliases.of("host", snapshot.host),
        server=replace(snapshot.server, data_directory=directory),
        roots=[replace(root, path=path(root.path)) for root in snapshot.roots],
        disks=[replace(disk, name=aliases.of("disk", disk.name)) for disk in snapshot.disks],
    )


def _file(file: File, path: Callable[[str], str]) -> File:
    return replace(file, path=path(file.path))


def _task(task: Task, aliases: Aliases) -> Task:
    # A kernel thread's name can end in that of a volume, after a slash.
    kept = task.comm.partition("/")[0] if task.role in _KERNEL_THREADS else None
    return replace(
        task,
        comm=kept or aliases.thread(task.comm, task.program),
        program=task.program and aliases.of("program", task.program),
    )


def _label(label: Label, aliases: Aliases) -> Label:
    name = label.name
    if name and label.role in _KERNEL_THREADS:
        name = name.partition("/")[0]
    elif name:
        name = aliases.of("program" if label.role in (Role.NEIGHBOUR, Role.WRITER) else "application", name)
    return replace(
        label,
        label=aliases.number(label.label),
        name=name,
        user=label.user and aliases.of("user", label.user),
        database=label.database and aliases.of("database", label.database),
    )


def _renumbered(block: Block, aliases: Aliases) -> Block:
    rows = decode([block], COLUMNS[block.kind])
    for name in (name for name in _HASHES if name in rows.columns):
        numbers, which = np.unique(rows.columns[name], return_inverse=True)
        rows.columns[name] = np.array([aliases.number(each) for each in numbers.tolist()], np.int64)[which]
    return make_block(block.kind, encode(rows), block.count, block.first, block.last)


def _note(text: str, aliases: Aliases) -> dict[str, Any] | None:
    try:
        note = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    match note:
        case {"type": str(kind)} if kind in _PLAIN_NOTES:
            return {"type": kind} | {key: note[key] for key in _PLAIN_NOTES[kind] if key in note}
        case {"type": "remark", "text": remark}:
            return {"type": "remark", "text": NOTICE if remark == NOTICE else _REMARK}
        case {"type": "command", "program": str(program)}:
            return {"type": "command", "program": aliases.of("program", program)}
        case {"type": "relations", "relations": dict(relations)}:
            entries = ((path, entry) for path, entry in relations.items() if isinstance(entry, dict))
            named = {aliases.path(path): _relation(entry, aliases) for path, entry in entries}
            return {"type": "relations", "relations": named}
        case {"type": "sql"}:
            return _sample(note, aliases)
    return None


def _relation(entry: dict[str, Any], aliases: Aliases) -> dict[str, Any]:
    database, kind = entry.get("database"), entry.get("kind")
    word = _RELATION_WORDS.get(str(kind), "table")
    schema, name = aliases.relation(str(entry.get("schema")), str(entry.get("name")), word)

    def table(key: str) -> str | None:
        its_schema, _, its_name = str(entry.get(key)).partition(".")
        return ".".join(aliases.relation(its_schema, its_name, "table")) if entry.get(key) else None

    return {
        "database": database and aliases.of("database", str(database)),
        "schema": schema,
        "name": name,
        "kind": kind,
        "owner": table("owner"),
        "root": table("root"),
    } | ({"oid": entry["oid"]} if isinstance(entry.get("oid"), int) else {})


def _sample(note: dict[str, Any], aliases: Aliases) -> dict[str, Any]:
    """An SQL sample's numbers and wait events. Background workers get aliases, since extensions name them."""
    kept = {key: value for key, value in note.items() if key in _SAMPLE_PARTS or _is_number(value)}
    if isinstance(listed := note.get("background"), list):
        rows = (row for row in listed if isinstance(row, dict))
        kept["background"] = [
            row | {"process": aliases.of("process", str(row.get("process")))} for row in rows
        ]
    return kept


def _is_number(value: object) -> bool:
    return value is None or isinstance(value, int | float)
