"""Read the index of a folder that `ckpttrace lab` wrote."""

from pathlib import Path

import msgspec

from ckpttrace.errors import Problem

INDEX = "lab.json"


class LabRun(msgspec.Struct):
    """`inputs` are relative to the folder, and `since` and `until` are seconds since 1970."""

    name: str
    repeat: int
    inputs: list[str]
    since: float | None = None
    until: float | None = None
    settings: dict[str, str] = {}


class LabIndex(msgspec.Struct):
    """`commands` make the runs again."""

    experiment: str
    runs: list[LabRun]
    notes: list[str] = []
    commands: list[str] = []


def is_lab_folder(path: Path) -> bool:
    return (path / INDEX).is_file()


def read_index(folder: Path) -> LabIndex:
    """The finished runs, in the order in which they ran."""
    path = folder / INDEX
    try:
        index = msgspec.json.decode(path.read_bytes(), type=LabIndex)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Problem(
            f"{path} is not a lab's index: {error}",
            "name the runs yourself, as in: ckpttrace compare A=FOLDER/A.1 B=FOLDER/B.1",
        ) from None
    if not index.runs:
        raise Problem(f"{folder} has no finished run", "run the lab again")
    return index
