"""What every process of the server was waiting for at one moment."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ckpttrace.diagnosis.links import awaited, doing, holders
from ckpttrace.diagnosis.types import Instant, InstantChain, InstantProcesses
from ckpttrace.postgres.waits.chains import WaitChain, follow
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.rounds import Process, SampledWaits
from ckpttrace.postgres.waits.users import User
from ckpttrace.units import SECOND


def instant(observed: Sequence[Observed], start_s: float, seconds: float) -> Instant | None:
    """The period's sample in which most clients waited, or else the one that covers its start, if any."""
    for seen in observed:
        rounds, start = seen.source.rounds, seen.trace.clock(start_s)
        taken = rounds.ends if isinstance(seen.source, SampledWaits) else (rounds.starts + rounds.ends) // 2
        inside = np.flatnonzero((taken >= start) & (taken < start + seconds * SECOND))
        covering = np.flatnonzero((rounds.starts <= start) & (start <= rounds.ends))
        if len(chosen := inside if len(inside) else covering):
            at = chosen[np.argmax((rounds.total("held") / rounds.seconds)[chosen].round(-6))]
            return _instant(seen, int(rounds.starts[at]), int(rounds.ends[at]))
    return None


def _instant(seen: Observed, start: int, end: int) -> Instant:
    ((time, processes),) = seen.source.processes(start, end, 1).items()
    sampled = isinstance(seen.source, SampledWaits)

    def number(own: Sequence[Process]) -> float:
        """A process from SQL's samples stands for the mean number of clients in its event."""
        return len(own) if sampled else round(sum(each.seconds for each in own) * SECOND / (end - start), 2)

    def table(process: Process) -> str | None:
        return seen.names.of_oid(*process.relation) if process.relation else None

    chains = follow(time, processes)
    awaited_in = {after.pid: before.event for chain in chains for before, after in pairwise(chain.links)}
    alike, shapes = defaultdict(list), defaultdict(list)
    for each in processes:
        said = doing(each, awaited_in.get(each.pid), table(each))
        alike[each.who.label, said, each.query, each.stack].append(each)
    for chain in chains if sampled else []:
        shapes[User(chain.victim.who, None).name, *_links(chain, table(chain.victim))].append(chain.victim)
    return Instant(
        time_s=seen.trace.epoch(time),
        processes=[
            InstantProcesses(
                count=number(own),
                pids=[each.pid for each in own if sampled],
                name=User(own[0].who, None).name if sampled else "client",
                user=own[0].who.user,
                database=own[0].who.database,
                query_id=str(query) if query else None,
                doing=said,
                event=own[0].event,
                kernel=own[0].kernel,
                stack=list(stack),
            )
            for (_, said, query, stack), own in sorted(alike.items(), key=lambda item: -number(item[1]))
        ],
        chains=[
            InstantChain(name=name, pids=[each.pid for each in own], chain=chain)
            for (name, *chain), own in sorted(shapes.items(), key=lambda item: -len(item[1]))
        ],
    )


def _links(chain: WaitChain, table: str | None) -> list[str]:
    return [awaited(chain.victim, table), *holders(chain, table)]
