"""The watch over one cluster: join the stream, the analysis and the flight recorder, and tell the user."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from ckpttrace.errors import Problem
from ckpttrace.record import events as ev
from ckpttrace.record.console import Console, clock
from ckpttrace.record.directories import Directories, Target
from ckpttrace.record.live.analyst import ONLY, Analyst, Job, Message
from ckpttrace.record.live.feed import Feed
from ckpttrace.record.live.types import Thresholds, Trigger
from ckpttrace.record.recorder import RecorderOptions
from ckpttrace.record.signals import signals_to
from ckpttrace.record.sql.link import SqlOptions
from ckpttrace.record.watch.archive import Archive, folder_for
from ckpttrace.record.watch.flight import Coverage, FlightRecorder
from ckpttrace.trace.blocks import Block
from ckpttrace.units import duration, listing, plural

_LOSS_WARNING_EVERY_S = 10


@dataclass(frozen=True, kw_only=True)
class WatchPlan:
    """What the user asked for."""

    recorder: RecorderOptions
    sql: SqlOptions | None
    thresholds: Thresholds
    span: Coverage
    listen: tuple[str, int] | None


def watch(target: Target, archive: Archive, plan: WatchPlan) -> None:
    """Run until a signal stops it. Raises Problem if a part fails, having saved what was under way."""
    one = Watch(archive, plan, Console().say)
    job = Job(directories=isinstance(target, Directories), thresholds=plan.thresholds, listen=plan.listen)
    with (
        signals_to(one.events, signal.SIGUSR1),
        closing(Analyst(job, one.receive, lambda problem: one.events.put(ev.Failed(problem)))) as analyst,
    ):
        problem = one.run(target, analyst, describe(plan, analyst.port))
    if problem:
        raise problem


def describe(plan: WatchPlan, port: int | None) -> list[str]:
    limits, span = plan.thresholds, plan.span
    causes = (("an fsync", limits.fsync_s), ("a WAL flush", limits.wal_flush_s), ("a stall", limits.stall_s))
    triggers = [f"{what} of {duration(limit)}" for what, limit in causes if limit]
    lines = [
        f"saves on {listing(['a storage error', *triggers, f'`kill -USR1 {os.getpid()}`'], 'or')}",
        f"a trace covers {clock(span.before_s)} before its trigger and {clock(span.after_s)} after",
    ]
    if plan.listen:
        host = f"[{plan.listen[0]}]" if ":" in plan.listen[0] else plan.listen[0]
        lines.append(f"metrics at http://{host}:{port}/metrics")
    return lines


class Watch:
    """The watch over one target, which may be run again after it has ended. `events` takes its signals."""

    def __init__(
        self, archive: Archive, plan: WatchPlan, say: Callable[[str], None], label: str = ONLY
    ) -> None:
        self.events, self.say, self.label = ev.Events(), say, label
        self.folder = label and folder_for(label)
        self.failures = 0
        self._archive, self._plan = archive, plan
        self._flight = FlightRecorder(
            archive, plan.span, lambda text: self.events.put(ev.Said(text)), self.folder
        )
        self._server_up = True
        self._lost, self._warn_at = 0, 0.0

    def receive(self, message: Message) -> None:
        for trigger in message.triggers:
            self._flight.fire(trigger)
        if message.error:
            self.events.put(ev.Failed(Problem(f"its analysis failed: {message.error}")))

    def run(self, target: Target, analyst: Analyst, greeting: Sequence[str] = ()) -> Problem | None:
        """Record until a signal or a failure, which is returned, and save what was under way."""

        def take(block: Block) -> None:
            self._flight.take(block)
            analyst.feed(block, self.label)

        self._server_up, self._lost = True, 0
        try:
            with Feed(target, self._plan.recorder, self._plan.sql, self.events, take) as feed:
                problem = self._follow(feed, target, analyst, greeting)
        finally:
            in_time = self._flight.close()
            self._flight.reset()
            self.drain()
        if not in_time and not problem:
            return Problem(f"the disk under {self._archive.path} did not take the last trace in time")
        return problem

    def drain(self) -> None:
        """Between runs, drop the events that were meant for the last, but print its messages."""
        while not self.events.empty():
            if isinstance(event := self.events.get(), ev.Said):
                self.say(event.text)

    def tell(self, analyst: Analyst, status: ev.Status | None = None) -> None:
        """Give the metrics the counts, and the server's `status` if it is being recorded."""
        state = self._flight.state()
        if status:
            state |= {"server_up": status.server_up, "phase": status.phase}
        if self.label != ONLY:
            state |= {"recording": status is not None, "recording_failures": self.failures}
        analyst.tell(state, self.label)

    def _follow(
        self, feed: Feed, target: Target, analyst: Analyst, greeting: Sequence[str]
    ) -> Problem | None:
        problem = None
        while True:
            match event := feed.next_event(0.5):
                case ev.Attached():
                    self._greet(target, event, greeting)
                case ev.Status():
                    self.tell(analyst, event)
                    self._on_status(event)
                case ev.Said():
                    self.say(event.text)
                case ev.Remark():
                    self.say(f"warning: {event.text}")
                case ev.Signalled(signal.SIGUSR1):
                    self._flight.fire(Trigger(name="signal", text="asked for by SIGUSR1", time_s=time.time()))
                case ev.Signalled():
                    feed.stop("signal")
                case ev.Failed():
                    problem = event.problem
                    feed.stop("failed")
                case ev.Ended():
                    self._tell_losses(event.status)
                    return problem or event.problem

    def _greet(self, target: Target, attached: ev.Attached, greeting: Sequence[str]) -> None:
        shared = self._archive.leave_room_for(target, attached.max_wal_bytes, self.folder)
        path = os.path.join(self._archive.path, self.folder) if self.folder else self._archive.path
        for line in (f"watching {target.title}, saving to {path}", *greeting):
            self.say(line)
        if lack := self._archive.shortage():
            self.say(f"warning: no trace can be saved now: {lack}")
        if shared:
            self.say("warning: the folder shares a filesystem with what it records; -o can put it elsewhere")
        if attached.missing:
            self.say(f"not traced, for lack of a probe: {', '.join(attached.missing)}")

    def _on_status(self, status: ev.Status) -> None:
        if status.server_up != self._server_up:
            self._server_up = status.server_up
            self.say("the server is up again" if status.server_up else "the server is down; waiting for it")
        if time.monotonic() >= self._warn_at:
            self._tell_losses(status)

    def _tell_losses(self, status: ev.Status) -> None:
        if status.lost > self._lost:
            self.say(f"warning: lost {plural(status.lost - self._lost, 'event')}; raise --ring-size")
            self._lost, self._warn_at = status.lost, time.monotonic() + _LOSS_WARNING_EVERY_S
