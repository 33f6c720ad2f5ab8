"""Everything that decides one run. These are the keys of an experiment file: see docs/lab.md."""

from typing import Annotated, Literal

import msgspec

from ckpttrace.lab.guest.spec import Bus, DiskModel, HardDisk, Scheduler
from ckpttrace.units import parse_bytes

Value = str | int | float | bool
Settings = dict[Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][\w.]*\Z")], Value]


def size_in_bytes(size: str) -> int:
    """A size such as `32MB`. The unit is required, since PostgreSQL would not read a bare 32 as bytes."""
    count = parse_bytes(size)
    if not count or not size[-1].isalpha():
        raise ValueError(f"{size!r} is not a size such as '32MB' or '2GB'")
    return count


class DiskRecipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    filesystem: Literal["ext4", "xfs", "btrfs"] = "ext4"
    size: str = "4GB"
    scheduler: Scheduler = "mq-deadline"
    dirty_limit: str | None = None
    separate_wal: bool | None = None  # None: only if --wal-dir is given

    def __post_init__(self) -> None:
        size_in_bytes(self.size)
        if self.dirty_limit is not None:
            size_in_bytes(self.dirty_limit)

    @property
    def dirty_limit_bytes(self) -> int | None:
        return size_in_bytes(self.dirty_limit) if self.dirty_limit else None


class GuestRecipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    required: bool = False
    kernel: str = "6.12"
    memory: str = "2GB"
    cpus: int = 1
    kvm: bool = False
    disk: DiskModel = HardDisk()
    wal_disk: DiskModel | None = None
    bus: Bus = "virtio"
    sysctl: dict[str, int | str] = {}
    modules: tuple[str, ...] = ()
    setup: str | None = None

    def __post_init__(self) -> None:
        size_in_bytes(self.memory)


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    postgres: str = "stock"
    initdb: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    # Lower case, so that none can hide PATH, PGHOST or another that the lab sets.
    variables: dict[Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]*\Z")], Value] = {}
    prepare: str | None = None
    prepare_settings: Settings = {}
    settings: Settings = {}
    before: str | None = None
    workload: str
    background: tuple[str, ...] = ()
    root_background: tuple[str, ...] = ()
    skip: Annotated[float, msgspec.Meta(ge=0)] | Literal["to-first-checkpoint"] = 0
    disk: DiskRecipe = DiskRecipe()
    guest: GuestRecipe = GuestRecipe()

    @property
    def environment(self) -> dict[str, str]:
        return {name: as_text(value) for name, value in self.variables.items()}


def as_text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)
