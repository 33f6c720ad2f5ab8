"""Explain in sentences what differs between two variants, layer by layer.

A sentence claims a difference only where compare.py gave the verdict higher or lower.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ckpttrace.kernel.sequentiality import FILE_ORDER_BACKWARD_SHARE, ONE_SWEEP
from ckpttrace.postgres.devices import seeks_cost_time
from ckpttrace.report.compare.pooling import comparable
from ckpttrace.report.compare.repeats import resized
from ckpttrace.report.compare.types import Comparison, Contrast, Run
from ckpttrace.report.figures import COMPARED, OF_ONE_CHECKPOINT
from ckpttrace.units import count, factor, listing, percent, plural

# With more contrasts than this, as when a setting takes many values, each gets only its headline.
_MOST_IN_FULL = 3
_MOST_SETTINGS = _MOST_OUTCOMES = 3
_VERDICTS = {
    "better": "Better.",
    "worse": "Worse.",
    "mixed": "Better in one way and worse in another.",
    "same": "No difference in the outcome.",
    "unclear": "No clear difference in the outcome.",
}
_OUTCOMES = {
    "stalled_percent": "the benchmark's time stalled",
    "mean_tps": "mean tps",
    "wal_flush_p99_s": "the p99 of WAL flushes",
    "wal_flush_max_s": "the longest WAL flush",
    "throttled_percent": "throttling",
    "sync_percent": "the time in syncs",
    "total_s": "a checkpoint's time",
    "longest_sync_s": "the longest fsync",
    "wal_bytes_per_transaction": "WAL for each transaction",
    "written_bytes_per_transaction": "bytes written for each transaction",
    "checkpoints_per_hour": "checkpoints an hour",
}
# A device this busy during a checkpoint is what the checkpoint waits for.
_SATURATED = 0.8
# Two runs of one variant have differed 1.7 times in checkpoint time, and 1.2 times in tps, on a busy host.
_REPEATS_DIFFER = {"total_s": 2, "mean_tps": 1.5}


@dataclass(frozen=True)
class ContrastInWords:
    """One variant against another.

    `outcome` says whether it helped, and `cause` lists the settings that differ. `layers` has the name of
    each layer and its sentences, from the write calls down.
    """

    title: str
    outcome: str
    cause: str
    headline: str
    layers: list[tuple[str, str]]


class _Pair:
    """Two variants, and phrases that compare their figures."""

    def __init__(self, comparison: Comparison, contrast: Contrast) -> None:
        by_name = {variant.name: variant for variant in comparison.variants}
        self.contrast = contrast
        self.new, self.old = by_name[contrast.name], by_name[contrast.against]
        self.runs: list[Run] = [r for r in comparison.runs if r.name in (contrast.name, contrast.against)]

    def verdict(self, key: str) -> str | None:
        change = self.contrast.changes[key]
        return change.verdict if change else None

    def differs(self, key: str) -> bool:
        return self.verdict(key) in ("higher", "lower")

    def values(self, key: str) -> tuple[float, float]:
        """The old and the new median of a figure that both variants have."""
        old, new = self.old.figures[key], self.new.figures[key]
        assert old and new
        return old.median, new.median

    def both(self, key: str) -> str:
        old, new = map(COMPARED[key].unit.show, self.values(key))
        return f"{new} against {old}"

    def moved(self, key: str, subject: str) -> str:
        """A clause such as `sweeps fell from 9.0 to 1.0`, or an empty string if either value is unknown."""
        verdict = self.verdict(key)
        if verdict is None:
            return ""
        old, new = map(COMPARED[key].unit.show, self.values(key))
        if verdict == "same":
            return f"{subject} stayed at {new}" if old == new else f"{subject} hardly moved ({old} to {new})"
        if verdict == "unclear":
            return f"{subject} went from {old} to {new}, perhaps by chance"
        return f"{subject} {'rose' if verdict == 'higher' else 'fell'} from {old} to {new}"

    def by(self, key: str, less: str, more: str) -> str:
        """The size of a difference, as in `4.2 times fewer` or `18 % more`."""
        old, new = self.values(key)
        word, low, high = less if new < old else more, min(old, new), max(old, new)
        if not low:
            return word
        return (
            f"{factor(high / low)} times {word}"
            if high >= 1.5 * low
            else f"{percent(abs(new / old - 1))} {word}"
        )

    @property
    def paced_unlike(self) -> bool:
        """Whether only one variant paced its writes, which by itself makes its checkpoints longer."""
        sides = [
            {c.paced for run in self.runs if run.name == side.name for c in comparable(run.report)}
            for side in (self.old, self.new)
        ]
        return {True} in sides and {False} in sides

    @property
    def paced(self) -> bool:
        return all(checkpoint.paced for run in self.runs for checkpoint in comparable(run.report))


def explain(comparison: Comparison) -> list[ContrastInWords]:
    """An explanation for each variant after the first."""
    explainers: list[tuple[str, Callable[[_Pair], str]]] = [
        ("Write calls", _calls),
        ("Page cache", _page_cache),
        ("Block layer", _block_layer),
        ("Device", _device),
        ("Sync", _sync),
        ("Clients", _clients),
    ]
    found, brief = [], len(comparison.contrasts) > _MOST_IN_FULL
    for contrast in comparison.contrasts:
        pair = _Pair(comparison, contrast)
        layers = [(name, said) for name, explainer in explainers if (said := explainer(pair))]
        shown = not brief and any(pair.differs(key) for key, each in COMPARED.items() if not each.json_only)
        found.append(
            ContrastInWords(
                f"{contrast.name} against {contrast.against}",
                _outcome(pair),
                _cause(comparison, contrast),
                _headline(pair, brief),
                layers if shown else [],
            )
        )
    return found


def _outcome(pair: _Pair) -> str:
    outcome = pair.contrast.outcome
    gains, losses = (
        [pair.moved(key, _OUTCOMES[key]) for key in keys if key in _OUTCOMES][:_MOST_OUTCOMES]
        for keys in (outcome.better, outcome.worse)
    )
    first, second = (losses, gains) if outcome.verdict == "worse" else (gains, losses)
    if "lost_percent" in outcome.better + outcome.worse:
        old, new = pair.values("incidents")
        lost = f"Clients lost {pair.both('lost_s')}, in {plural(new, 'incident')} against {count(old)}."
    else:
        lost = ""
    return _joined(
        _VERDICTS[outcome.verdict],
        lost,
        f"Gone: {listing(outcome.gone)}." * bool(outcome.gone),
        f"New: {listing(outcome.new)}." * bool(outcome.new),
        _sentence(*first),
        _sentence(*second) and f"But {'; '.join(second)}.",
    )


def _cause(comparison: Comparison, contrast: Contrast) -> str:
    names = [variant.name for variant in comparison.variants]
    old, new = names.index(contrast.against), names.index(contrast.name)
    changed = [
        f"{s.name} {s.values[old]} → {s.values[new]}"
        for s in comparison.settings
        if s.name in contrast.settings
    ]
    return ", ".join(changed) if len(changed) <= _MOST_SETTINGS else f"{len(changed)} settings differ"


def _headline(pair: _Pair, brief: bool) -> str:
    """The main differences. If `brief`, it names no unchanged figure but requests, unless none changed."""
    claims: dict[str, tuple[str, Callable[[str], str]]] = {
        "requests_per_buffer": (
            "requests per buffer",
            lambda k: f"{pair.by(k, 'fewer', 'more')} requests per buffer",
        ),
        "total_s": ("checkpoint time", lambda k: f"a checkpoint {pair.by(k, 'shorter', 'longer')}"),
        "sync_s": ("sync time", lambda k: f"a sync phase {pair.by(k, 'shorter', 'longer')}"),
        "mean_tps": ("throughput", lambda k: f"{pair.by(k, 'lower', 'higher')} throughput"),
        "stalled_percent": ("stalls", lambda k: pair.moved(k, "a stalled share that")),
    }
    if pair.paced_unlike:
        del claims["total_s"]
    if pair.differs("lost_percent") and not pair.differs("stalled_percent"):
        del claims["stalled_percent"]
    if unlike := resized(pair.contrast.changes):
        claims = {key: claim for key, claim in claims.items() if key not in OF_ONE_CHECKPOINT}
    gains = [claim(key) for key, (_, claim) in claims.items() if pair.differs(key)]
    said = [f"{listing(gains)[0].upper()}{listing(gains)[1:]}."] if gains else []
    if weak := [name for key, (name, _) in claims.items() if _rests_on_one_run(pair, key)]:
        said.append(f"A single run can be that far off in {listing(weak)}: repeat it.")
    rest = ["requests_per_buffer"] if brief and gains else list(claims)
    if same := [claims[key][0] for key in rest if pair.verdict(key) == "same"]:
        said.append(f"No difference in {listing(same, 'or')}.")
    if unclear := [claims[key][0] for key in rest if pair.verdict(key) == "unclear"]:
        said.append(f"The difference in {listing(unclear)} could be chance.")
    if pair.paced_unlike:
        said.append("Only one was paced, so their checkpoint times do not compare.")
    if unlike:
        said.append(
            f"Each checkpoint wrote {pair.by('buffers', 'fewer', 'more')} buffers, so their times do "
            "not compare."
        )
    if _kernel_sorted_them(pair):
        unsorted = pair.old if pair.verdict("backward_call_share") == "lower" else pair.new
        said.append(
            f"The pages of {unsorted.name} fitted in the dirty window, so the kernel sorted them itself."
        )
    return " ".join(said) or "They have no figure in common." * (not any(pair.contrast.changes.values()))


def _rests_on_one_run(pair: _Pair, key: str) -> bool:
    return (
        key in _REPEATS_DIFFER
        and pair.differs(key)
        and min(pair.old.runs, pair.new.runs) == 1
        and max(pair.values(key)) < _REPEATS_DIFFER[key] * min(pair.values(key))
    )


def _kernel_sorted_them(pair: _Pair) -> bool:
    """Whether the kernel sorted for a variant that did not: both took one sweep and as many requests."""
    return (
        pair.differs("backward_call_share")
        and pair.verdict("requests_per_buffer") == "same"
        and pair.verdict("sweeps") is not None
        and max(pair.values("sweeps")) <= ONE_SWEEP
    )


def _sentence(*clauses: str) -> str:
    said = "; ".join(filter(None, clauses))
    return f"{said[0].upper()}{said[1:]}." if said else ""


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _calls(pair: _Pair) -> str:
    key = "backward_call_share"
    if pair.verdict(key) is None:
        return ""
    old, new = (value <= FILE_ORDER_BACKWARD_SHARE for value in pair.values(key))
    if old != new:
        lead = f"Only {(pair.new if new else pair.old).name} wrote in file order."
    else:
        lead = "Both wrote in file order." if new else "Neither wrote in file order."
    adjacent = pair.moved("adjacent_call_share", "adjacent writes")
    if pair.verdict(key) == pair.verdict("adjacent_call_share") == "same":
        return f"No difference. {lead}"
    return _joined(lead, _sentence("" if old and new else pair.moved(key, "steps backwards"), adjacent))


def _page_cache(pair: _Pair) -> str:
    density = pair.moved("window_density", "the density of each dirty window")
    sweeps = pair.moved("sweeps", "sweeps over the files")
    if pair.verdict("window_density") in ("same", None) and pair.verdict("sweeps") == "same":
        return _joined("No difference.", _sentence(density, sweeps))
    # Order explains density only if the same share of the files was dirty to begin with.
    explained = {pair.verdict("backward_call_share"), pair.verdict("window_density")} == {
        "higher",
        "lower",
    } and pair.verdict("dirty_density") == "same"
    why = "The kernel can join only pages that are dirty at once, and in file order those are neighbours."
    return _joined(why if explained else "", _sentence(density, sweeps))


def _block_layer(pair: _Pair) -> str:
    keys = ("pages_per_bio", "merge_rate", "bytes_per_request")
    figures = _sentence(*map(pair.moved, keys, ("pages per bio", "the merge rate", "request size")))
    if all(pair.verdict(key) == "same" for key in keys):
        return _joined("No difference.", figures)
    where = ""
    if pair.differs("bytes_per_request"):
        way = pair.verdict("bytes_per_request")
        if pair.verdict("pages_per_bio") == way and pair.verdict("merge_rate") == "same":
            where = "The filesystem joins neighbours into bios first, so the merge rate does not show this."
        elif pair.verdict("merge_rate") == way and pair.verdict("pages_per_bio") == "same":
            where = "The change came from the block layer's merging."
    return _joined(figures, where)


def _device(pair: _Pair) -> str:
    rotating = all(seeks_cost_time(run.report.devices) for run in pair.runs)
    keys = {
        "sequential_share": "sequential blocks",
        **({"seek_bytes": "seek distance"} if rotating else {}),
        "device_busy_s": "time spent on the checkpoint's requests",
    }
    figures = _sentence(*(pair.moved(key, subject) for key, subject in keys.items()))
    if all(pair.verdict(key) == "same" for key in keys):
        return _joined("No difference.", figures)
    return _joined(figures, _bottleneck(pair))


def _bottleneck(pair: _Pair) -> str:
    """A sentence on whether the device limited the checkpoint, so that fewer requests would shorten it."""
    if not pair.differs("requests_per_buffer") or None in map(pair.verdict, ("total_s", "device_busy_s")):
        return ""
    if pair.paced and pair.verdict("total_s") == "same":
        return "Both were paced, so requests set the load on the device, not the checkpoint's time."
    index = 0 if pair.verdict("requests_per_buffer") == "lower" else 1
    busy, total = pair.values("device_busy_s")[index], pair.values("total_s")[index]
    if not total or not pair.differs("device_busy_s"):
        return ""
    name, share = (pair.old, pair.new)[index].name, min(busy / total, 1)
    limit = ", which makes the device the likely limit" if share >= _SATURATED else ""
    return f"In {name} that was {percent(share)} of the checkpoint{limit}."


def _sync(pair: _Pair) -> str:
    keys = {
        "backlog_at_sync_bytes": "unsent bytes at its start",
        "sync_s": "sync time",
        "longest_sync_s": "the longest fsync",
    }
    known = [key for key in keys if pair.verdict(key)]
    if known and all(pair.verdict(key) == "same" for key in known):
        return f"No difference: {pair.both('sync_s')}." if "sync_s" in known else "No difference."
    return _sentence(*(pair.moved(key, keys[key]) for key in known))


def _clients(pair: _Pair) -> str:
    if pair.verdict("mean_tps") is None:
        return ""
    keys = {
        "mean_tps": "mean tps",
        "stddev_tps": "its stddev",
        "stalled_percent": "time stalled",
        "wal_flush_max_s": "the longest WAL flush",
    }
    same = all(pair.verdict(key) in ("same", None) for key in keys)
    return _joined("No difference." * same, _sentence(*(pair.moved(key, name) for key, name in keys.items())))
