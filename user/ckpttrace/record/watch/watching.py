"""One run of `watch`: join the stream, the analysis and the flight recorder, and tell the user."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from ckpttrace.errors import Problem
from ckpttrace.record import events as ev
from ckpttrace.record.console import Console, clock
from ckpttrace.record.directories import Directories, Target
from ckpttrace.record.live.analyst import Analyst, Job, Message
from ckpttrace.record.live.feed import Feed
from ckpttrace.record.live.types import Thresholds, Trigger
from ckpttrace.record.recorder import RecorderOptions
from ckpttrace.record.signals import signals_to
from ckpttrace.record.sql.link import SqlOptions
from ckpttrace.record.watch.archive import Archive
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
    events, console = ev.Events(), Console()
    flight = FlightRecorder(archive, plan.span, lambda text: events.put(ev.Said(text)))

    def receive(message: Message) -> None:
        for trigger in message.triggers:
            flight.fire(trigger)

    def take(block: Block) -> None:
        flight.take(block)
        analyst.feed(block)

    job = Job(directories=isinstance(target, Directories), thresholds=plan.thresholds, listen=plan.listen)
    with (
        signals_to(events, signal.SIGUSR1),
        closing(Analyst(job, receive, lambda problem: events.put(ev.Failed(problem)))) as analyst,
    ):
        with Feed(target, plan.recorder, plan.sql, events, take) as feed:
            greeting = partial(_greeting, target, archive, plan, analyst.port)
            problem = _Loop(feed, flight, analyst, console, greeting).run()
        if not flight.close():
            problem = problem or Problem(f"the disk under {archive.path} did not take the last trace in time")
    while not events.empty():
        if isinstance(event := events.get(), ev.Said):
            console.say(event.text)
    if problem:
        raise problem


def _greeting(
    target: Target, archive: Archive, plan: WatchPlan, port: int | None, attached: ev.Attached
) -> list[str]:
    shared = archive.leave_room_for(target, attached.max_wal_bytes)
    limits, span = plan.thresholds, plan.span
    causes = (("an fsync", limits.fsync_s), ("a WAL flush", limits.wal_flush_s), ("a stall", limits.stall_s))
    triggers = [f"{what} of {duration(limit)}" for what, limit in causes if limit]
    lines = [
        f"watching {cluster.directory} (pid {cluster.postmaster.pid}), saving to {archive.path}",
        f"saves on {listing(['a storage error', *triggers, f'`kill -USR1 {os.getpid()}`'], 'or')}",
        f"a trace covers {clock(span.before_s)} before its trigger and {clock(span.after_s)} after",
    ]
    if plan.listen:
        host = f"[{plan.listen[0]}]" if ":" in plan.listen[0] else plan.listen[0]
        lines.append(f"metrics at http://{host}:{port}/metrics")
    if lack := archive.shortage():
        lines.append(f"warning: no trace can be saved now: {lack}")
    if shared:
        lines.append("warning: the folder shares a filesystem with what it records; -o can put it elsewhere")
    if attached.missing:
        lines.append(f"not traced, for lack of a probe: {', '.join(attached.missing)}")
    return lines


class _Loop:
    def __init__(
        self,
        feed: Feed,
        flight: FlightRecorder,
        analyst: Analyst,
        console: Console,
        greeting: Callable[[ev.Attached], list[str]],
    ) -> None:
        self.feed, self.flight, self.analyst, self.greeting = feed, flight, analyst, greeting
        self.say = console.say
        self.server_up = True
        self.lost, self.warn_at = 0, 0.0

    def run(self) -> Problem | None:
        problem = None
        while True:
            match event := self.feed.next_event(0.5):
                case ev.Attached():
                    for line in self.greeting(event):
                        self.say(line)
                case ev.Status():
                    self.on_status(event)
                case ev.Said():
                    self.say(event.text)
                case ev.Remark():
                    self.say(f"warning: {event.text}")
                case ev.Signalled(signal.SIGUSR1):
                    self.flight.fire(Trigger(name="signal", text="asked for by SIGUSR1", time_s=time.time()))
                case ev.Signalled():
                    self.feed.stop("signal")
                case ev.Failed():
                    problem = event.problem
                    self.feed.stop("failed")
                case ev.Ended():
                    self.tell_losses(event.status)
                    return problem or event.problem

    def on_status(self, status: ev.Status) -> None:
        self.analyst.tell(self.flight.state() | {"server_up": status.server_up, "phase": status.phase})
        if status.server_up != self.server_up:
            self.server_up = status.server_up
            self.say("the server is up again" if status.server_up else "the server is down; waiting for it")
        if time.monotonic() >= self.warn_at:
            self.tell_losses(status)

    def tell_losses(self, status: ev.Status) -> None:
        if status.lost > self.lost:
            self.say(f"warning: lost {plural(status.lost - self.lost, 'event')}; raise --ring-size")
            self.lost, self.warn_at = status.lost, time.monotonic() + _LOSS_WARNING_EVERY_S
