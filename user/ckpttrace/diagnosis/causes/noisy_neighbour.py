"""Another program's I/O, or the journal commits that it forces, hold up the server's."""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.blame import Blame
from ckpttrace.diagnosis.case import NOTICEABLE_S, Case, Chain, Claim, Conditions, numbers, periods_of
from ckpttrace.diagnosis.depths import Depth
from ckpttrace.postgres.waits.holdups import Holdup, Victim
from ckpttrace.postgres.waits.queues import Party
from ckpttrace.postgres.waits.strain import Strain, cost


def explain(blame: Blame) -> Claim | None:
    if strain := blame.behind(Party.NEIGHBOUR):
        return _claim(blame.holdup, strain, blame.waited(f"queued behind its requests on {blame.disk}"))
    if blame.victim is None:
        return None
    load, held = blame.seen.loads[blame.victim], blame.holdup.held[blame.victim]
    work = cost(load.requests, load.bytes)[blame.ticks].sum(axis=0)
    theirs = held.strains.get(Party.NEIGHBOUR)
    # It is at the root of a throttled write or of a busy journal if it wrote more than the server did.
    if (
        theirs
        and work[Party.NEIGHBOUR] > work[Party.CHECKPOINT : Party.BACKENDS + 1].sum() + work[Party.WAL] / 2
    ):
        if blame.wait == "throttled":
            return _claim(blame.holdup, theirs, blame.waited("slept at a dirty limit that it had filled"))
        if blame.wait is Party.JOURNAL:
            return _claim(blame.holdup, theirs, blame.waited("waited for the journal that it shares"))
    return None


def notice(case: Case) -> Iterator[Chain]:
    """One that never lets up causes no stall, but commits or reads are behind it most of the time."""
    for seen in case.observed:
        for victim in (Victim.COMMIT, Victim.READ):
            ticks, looks = np.zeros(len(seen.ticks), np.bool_), []
            for look in seen.crowded:
                behind = look.held[victim].behind[:, Party.NEIGHBOUR]
                ticks[look.ticks] = behind >= seen.ticks.seconds[look.ticks] / 2
                looks.append((float(behind[ticks[look.ticks]].sum()), look))
            seconds = float(seen.ticks.seconds[ticks].sum())
            others = seen.stalls.busy & ~seen.stalls.stalled & ~ticks
            quiet = others & (seen.loads[victim].requests[:, Party.NEIGHBOUR] == 0)
            progress = seen.ticks.progress
            if seconds < 3 * NOTICEABLE_S or (
                quiet.any() and progress[ticks].mean() > progress[quiet].mean() / 2
            ):
                continue
            held, look = sum(held for held, _ in looks), max(looks, key=lambda pair: pair[0])[1]
            waited = (
                f"For {units.duration(held)} of {units.duration(seconds)} examined, "
                f"{'WAL flushes' if victim is Victim.COMMIT else 'reads'} queued behind its requests."
            )
            periods = periods_of(seen, ticks)
            yield Chain(
                claims=[_claim(look, look.held[victim].strains[Party.NEIGHBOUR], waited)],
                confidence="likely",
                weight_s=held,
                checkpoints=numbers(case.during(periods)),
                periods=periods,
            )


def advise(conditions: Conditions, claim: Claim) -> str:
    return (
        f"Move {units.listing(claim.processes) or 'the other program'} to another disk or a quiet hour, or "
        "limit it with io.max in a cgroup, which makes it take longer. No checkpoint setting helps."
    )


def _claim(holdup: Holdup, strain: Strain, waited: str) -> Claim:
    names = units.listing(holdup.neighbours)
    sent = f"{units.size(strain.bytes)} in {units.plural(strain.requests, 'request')}"
    if holdup.exact and names:
        who = f"{names} sent {sent}."
    else:
        who = f"The kernel sent {sent} for files that are not the cluster's."
        who += f" {names} had written to them." if names else " Their writer was not seen."
    return Claim(
        cause="noisy-neighbour",
        summary=f"Another program{f', {names},' if names else ''} took up the disk.",
        evidence=[who, waited],
        figures={"neighbour_bytes": strain.bytes, "neighbour_requests": strain.requests},
        processes=holdup.neighbours,
        depth=Depth.NEIGHBOUR,
    )
