"""Find the settings that differ between variants."""

from collections.abc import Iterable, Mapping, Sequence

from ckpttrace.report.compare.types import Run, Setting

# These follow from another entry, or have no bearing on I/O.
_IGNORED = {"server_version_num", "log_timezone", "log_checkpoints"}


def run_settings(run: Run) -> dict[str, str]:
    """The settings of a run's server and machine, and the lab's conditions. A server log gives none."""
    found: dict[str, list[str]] = {}
    for recording in run.report.recordings:
        facts = {
            **recording.settings,
            "server version": (recording.server_version or "").split(" ")[0],
            "host": recording.host,
            "kernel": recording.kernel,
            "filesystem": ", ".join(recording.filesystems),
            # A lab's conditions already include its dirty limit.
            **({} if run.conditions else set_limits(recording.limits)),
        }
        for name, value in facts.items():
            if value and name not in _IGNORED:
                found.setdefault(name, []).append(value)
    if schedulers := sorted({device.scheduler for device in run.report.devices if device.scheduler}):
        found["scheduler"] = schedulers
    if holding := [device.holds for device in run.report.devices if "WAL" in device.holds]:
        found["WAL disk"] = ["shared" if any(len(holds) > 1 for holds in holding) else "separate"]
    return {name: _joined(values) for name, values in found.items()} | run.conditions


def differing(groups: Sequence[Sequence[Run]]) -> list[Setting]:
    """The settings with more than one known value. Repeats that disagree give all their values."""
    return differences([[run_settings(run) for run in runs] for runs in groups])


def differences(known: Sequence[Sequence[Mapping[str, str]]]) -> list[Setting]:
    """The same, from each run's settings."""
    found = []
    for name in dict.fromkeys(name for group in known for settings in group for name in settings):
        values = [[settings[name] for settings in group if name in settings] for group in known]
        if len({value for group in values for value in group}) > 1:
            found.append(Setting(name=name, values=[_joined(group) or None for group in values]))
    return found


def between(settings: Sequence[Setting], one: int, other: int) -> list[str]:
    """The names of the settings known to differ between the variants at two indexes."""
    return [
        setting.name
        for setting in settings
        if None not in (pair := (setting.values[one], setting.values[other])) and pair[0] != pair[1]
    ]


def most_like(settings: Sequence[Setting], index: int) -> int:
    """The index of the earlier variant that differs from variant `index` in the fewest settings.

    A tie goes to the baseline if it is among them, and otherwise to the latest.
    """
    distances = [len(between(settings, earlier, index)) for earlier in range(index)]
    closest = [earlier for earlier, distance in enumerate(distances) if distance == min(distances)]
    return 0 if closest[0] == 0 else closest[-1]


def set_limits(limits: dict[str, int]) -> dict[str, str]:
    """The kernel limits that someone set, without the thresholds that follow from free memory."""
    found = {name: str(value) for name, value in limits.items() if "threshold" not in name}
    if memory := limits.get("memory_bytes"):
        # It moves by a few pages from one boot to the next.
        found["memory_bytes"] = f"{float(f'{memory / 2**30:.2g}'):g}GB"
    if limit := limits.get("device_dirty_threshold_bytes"):
        # The kernel keeps it as a share of free memory, so it reads back a little different each time.
        found["device dirty limit"] = f"{float(f'{limit / 2**20:.2g}'):g}MB"
    return found


def _joined(values: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(values))
