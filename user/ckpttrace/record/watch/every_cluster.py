"""`watch --all`: keep a watch over each cluster, as clusters come and go.

Each has a thread, a recorder and an SQL child. They share the analysis process, its port and the archive.
"""

import os
import signal
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from ckpttrace.errors import Problem
from ckpttrace.record import events as ev
from ckpttrace.record.cluster import Cluster, succeeds
from ckpttrace.record.console import Console, clock
from ckpttrace.record.live.analyst import Analyst, Job, Message
from ckpttrace.record.signals import signals_to
from ckpttrace.record.watch.archive import Archive
from ckpttrace.record.watch.discovery import Found, scans
from ckpttrace.record.watch.watching import Watch, WatchPlan, describe

# The pause after a failure doubles from the first to the second. A run that lasted that long starts it anew.
_RETRY_FROM_S, _RETRY_UP_TO_S = 2.0, 300.0


@dataclass(frozen=True, kw_only=True)
class ClusterLimits:
    """How many clusters are recorded at once, and for how long one that has stopped is waited for."""

    most: int
    forget_after_s: float


def watch_all(archive: Archive, plan: WatchPlan, limits: ClusterLimits) -> None:
    """Run until a signal stops it. Raises Problem only if a part that all clusters share fails."""
    # These would send one server's password to every server, or every connection to one.
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    events, clusters = ev.Events(), _Clusters(archive, plan, limits)
    found: SimpleQueue[list[Found]] = SimpleQueue()

    def fail(problem: Problem) -> None:
        events.put(ev.Failed(problem))

    def scan() -> None:
        try:
            for running in scans(clusters.say):
                found.put(running)
        except Exception as error:
            fail(Problem(f"cannot look for clusters: {error}", "start again, or name one with -D DATADIR"))

    job = Job(several=True, thresholds=plan.thresholds, listen=plan.listen)
    with (
        signals_to(events, signal.SIGUSR1),
        closing(Analyst(job, clusters.receive, fail)) as analyst,
        closing(clusters),
    ):
        for line in (f"watching every cluster, saving under {archive.path}", *describe(plan, analyst.port)):
            clusters.say(line)
        threading.Thread(target=scan, daemon=True).start()
        while True:
            with suppress(Empty):
                match events.get(timeout=0.25):
                    case ev.Signalled(signal.SIGUSR1):
                        clusters.save()
                    case ev.Signalled():
                        return
                    case ev.Failed(problem):
                        raise problem
            while not found.empty():
                clusters.update(found.get(), analyst)


class _Member:
    """A cluster that has a label. While it is `running`, only its own thread talks to the analyst."""

    def __init__(self, found: Found, watch: Watch) -> None:
        self.name, self.cluster, self.watch = found.name, found.cluster, watch
        self.seen_at = time.monotonic()
        self.retry_at, self._pause_s = 0.0, _RETRY_FROM_S
        self.left_out = False
        self._thread: threading.Thread | None = None
        self._recorded: Cluster = found.cluster

    @property
    def running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def replaced(self) -> bool:
        """Whether the server has come back in a place where the running recorder does not look for it."""
        return not succeeds(self.cluster, self._recorded)

    def start(self, analyst: Analyst) -> None:
        self._recorded, self.left_out = self.cluster, False
        self.watch.drain()
        self._thread = threading.Thread(target=self._run, args=[analyst], daemon=True)
        self._thread.start()

    def signal(self, number: int) -> None:
        if self.running:
            self.watch.events.put(ev.Signalled(number))

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, analyst: Analyst) -> None:
        began = time.monotonic()
        try:
            problem = self.watch.run(self._recorded, analyst)
        except Problem as raised:
            problem = raised
        except Exception as error:
            problem = Problem(f"{type(error).__name__}: {error}")
        if problem:
            now = time.monotonic()
            pause_s = _RETRY_FROM_S if now - began > _RETRY_UP_TO_S else self._pause_s
            self.retry_at, self._pause_s = now + pause_s, min(2 * pause_s, _RETRY_UP_TO_S)
            self.watch.failures += 1
            self.watch.say(f"warning: not recorded, trying again in {clock(pause_s)}: {problem.message}")
            if problem.hint:
                self.watch.say(f"hint: {problem.hint}")
        analyst.reset(self.watch.label)
        self.watch.tell(analyst)


class _Clusters:
    def __init__(self, archive: Archive, plan: WatchPlan, limits: ClusterLimits) -> None:
        self.say = Console().say
        self._archive, self._plan, self._limits = archive, plan, limits
        self._members: dict[str, _Member] = {}
        self._scanned = False

    def receive(self, message: Message) -> None:
        if member := self._members.get(message.cluster):
            member.watch.receive(message)

    def save(self) -> None:
        if not any(member.running for member in self._members.values()):
            self.say("warning: SIGUSR1 saves nothing, since no cluster is being recorded")
        for member in self._members.values():
            member.signal(signal.SIGUSR1)

    def close(self) -> None:
        for member in self._members.values():
            member.signal(signal.SIGTERM)
        for member in self._members.values():
            member.join()

    def update(self, running: list[Found], analyst: Analyst) -> None:
        """Take the result of a scan."""
        if not running and not self._scanned:
            self.say("no cluster has been found yet")
        self._scanned, now = True, time.monotonic()
        present = self._match(running, analyst)
        for member in list(self._members.values()):
            if member in present:
                member.seen_at = now
                self._keep_recording(member, analyst)
            elif now - member.seen_at >= self._limits.forget_after_s:
                self._forget(member, analyst)

    def _match(self, running: list[Found], analyst: Analyst) -> dict[_Member, Found]:
        """The member of each cluster: the one with its data directory, an absent namesake, or a new one."""
        present: dict[_Member, Found] = {}
        for is_same in (
            lambda found, member: found.cluster.postmaster == member.cluster.postmaster,
            lambda found, member: succeeds(found.cluster, member.cluster),
            lambda found, member: found.name == member.name,
        ):
            for found in (each for each in running if each not in present.values()):
                absent = (member for member in self._members.values() if member not in present)
                if member := next((each for each in absent if is_same(found, each)), None):
                    present[member], member.cluster = found, found.cluster
        names = Counter(found.name for found in running)
        for found in (each for each in running if each not in present.values()):
            label = found.name if names[found.name] == 1 else found.unique_name
            while label in self._members:  # a container can choose any name
                label += "+"
            present[self._add(found, label, analyst)] = found
        return present

    def _add(self, found: Found, label: str, analyst: Analyst) -> _Member:
        watch = Watch(self._archive, self._plan, lambda text: self.say(f"[{label}] {text}"), label)
        watch.tell(analyst)
        member = self._members[label] = _Member(found, watch)
        return member

    def _keep_recording(self, member: _Member, analyst: Analyst) -> None:
        if member.running:
            if member.replaced:
                member.signal(signal.SIGTERM)
        elif sum(each.running for each in self._members.values()) >= self._limits.most:
            if not member.left_out:
                member.left_out = True
                member.watch.say(f"warning: not recorded, as --max-clusters is {self._limits.most}; raise it")
        elif time.monotonic() >= member.retry_at:
            member.start(analyst)

    def _forget(self, member: _Member, analyst: Analyst) -> None:
        if member.running:
            member.signal(signal.SIGTERM)
            return
        del self._members[member.watch.label]
        analyst.forget(member.watch.label)
        self._archive.forget(member.watch.folder)
        member.watch.say("the server has not come back, and is no longer watched")
