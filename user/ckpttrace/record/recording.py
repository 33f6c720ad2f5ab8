"""One run of `record`: when it starts, what ends it, and what the user is told."""

import os
import shlex
import time
from dataclasses import dataclass

from ckpttrace.errors import Problem
from ckpttrace.postgres.versions import unchecked
from ckpttrace.record import events as ev
from ckpttrace.record.accounts import Account
from ckpttrace.record.cluster import Cluster
from ckpttrace.record.command import Command
from ckpttrace.record.console import Console, clock
from ckpttrace.record.directories import Target
from ckpttrace.record.free_space import free_bytes, shares_filesystem, to_keep_free
from ckpttrace.record.output import Stream, TraceFile
from ckpttrace.record.recorder import RecorderOptions, describe_exit
from ckpttrace.record.session import Session
from ckpttrace.record.signals import signals_to
from ckpttrace.record.sql.link import SqlOptions
from ckpttrace.units import plural, size

DEFAULT_OUTPUT = "ckpttrace.data"
# How long the opening message waits for SQL's first answers. The probes record meanwhile.
_FIRST_FACTS_S = 3.0
# A command waits longer for SQL, since a benchmark's first seconds would otherwise have no samples.
_BEFORE_COMMAND_S = 20.0
_LIMITS = {
    "max-size": "the trace reached its size limit; raise it with --max-size",
    "low-space": "the trace's filesystem is nearly full; write elsewhere with -o FILE",
}
_DELETED = "deleted"
_FORCE_HINT = "give --dsn with a superuser or a member of pg_checkpoint, or leave out --force-checkpoint"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the user asked for."""

    recorder: RecorderOptions
    sql: SqlOptions | None
    command: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    force: bool = False
    force_at_s: float | None = None

    @property
    def bounded(self) -> bool:
        """Whether -d or --checkpoints says when to stop."""
        return self.recorder.seconds is not None or self.recorder.checkpoints is not None

    @property
    def force_after_command(self) -> bool:
        """Whether CHECKPOINT follows the command, to write what that dirtied."""
        return self.force and bool(self.command) and not self.bounded and self.force_at_s is None

    def ending(self) -> str:
        """What will stop the recording, as the rest of `stops ...`."""
        ends = []
        if self.recorder.seconds is not None:
            ends.append(f"after {self.recorder.seconds:g} s")
        if self.recorder.checkpoints is not None:
            ends.append(f"after {plural(self.recorder.checkpoints, 'whole checkpoint')}")
        if self.force_after_command:
            ends.append("after the command and then a forced checkpoint")
        elif self.command:
            ends.append("when the command ends")
        elif self.force and not ends:
            ends.append("after the forced checkpoint")
        return " or ".join([*ends, "on Ctrl-C"])


def record(target: Target, output: TraceFile | Stream, user: Account, plan: Plan) -> None:
    """Record until a stop condition holds. Raises Problem if any part of the plan failed."""
    events = ev.Events()
    with signals_to(events), Session(target, output.fd, plan.recorder, plan.sql, events) as session:
        for text in plan.remarks:
            session.remark(text)
        _RecordLoop(session, target, output, user, plan).run()


class _RecordLoop:
    def __init__(
        self, session: Session, target: Target, output: TraceFile | Stream, user: Account, plan: Plan
    ) -> None:
        self.session, self.target, self.output, self.user, self.plan = session, target, output, user, plan
        self.console = Console()
        self.command: Command | None = None  # while it runs
        self.failure: Problem | None = None
        self.ended: ev.Ended | None = None
        self.force_at: float | None = None
        self.forcing = False
        self.signalled_at: float | None = None

    def run(self) -> None:
        try:
            self.start()
            while not self.ended:
                if self.force_at is not None and time.monotonic() >= self.force_at:
                    self.force()
                if not self.output.whereabouts():
                    self.session.stop(_DELETED)
                # Wake-ups take CPU from the server, so poll quickly only while a deadline is pending.
                timed = self.force_at is not None or self.session.stopping
                self.handle(self.session.next_event(0.1 if timed else 1))
            self.sum_up(self.ended)
            # If the recording hit a limit or failed, the user's command is left to finish.
            if self.command and (self.ended.problem or self.ended.status.reason in (*_LIMITS, _DELETED)):
                self.console.say(f"waiting for {self.command.program} to end; Ctrl-C ends it")
                while self.command and self.signalled_at is None:
                    self.handle(self.session.next_event(0.1))
        finally:
            self.console.clear()
            if self.command:
                self.command.end()
        if problem := self.ended.problem or self.failure:
            raise problem

    def start(self) -> None:
        attached, held = self.await_start()
        self.claim_room(attached)
        if self.plan.command:
            # Start the command before the trace takes its name, so a typo in it displaces no earlier trace.
            stdout = 2 if isinstance(self.output, Stream) else 1
            with self.console.first():
                self.command = Command(
                    self.plan.command, self.user, stdout, self.console, self.session.note, self.session.events
                )
                self.announce(attached)
        else:
            self.announce(attached)
        for event in held:
            self.handle(event)
        if self.plan.force and not self.plan.force_after_command:
            self.force_at = time.monotonic() + (self.plan.force_at_s or 0)

    def await_start(self) -> tuple[ev.Attached, list[ev.Event]]:
        """Wait for the probes and briefly for SQL. Also returns the events to be handled afterwards."""
        attached: ev.Attached | None = None
        sql: ev.SqlStarted | None = None
        held: list[ev.Event] = []
        deadline = float("inf")
        while not (attached and (sql or time.monotonic() >= deadline)):
            match event := self.session.next_event(0.1):
                case ev.Attached():
                    patience = _BEFORE_COMMAND_S if self.plan.command else _FIRST_FACTS_S
                    attached, deadline = event, time.monotonic() + patience
                case ev.SqlStarted():
                    sql = event
                    if self.plan.force and sql.no_checkpoint:
                        raise Problem(f"cannot force a checkpoint: {sql.no_checkpoint}", _FORCE_HINT)
                case ev.Signalled() if not attached or self.plan.command:
                    raise Problem("interrupted before the recording began")
                case ev.Ended() if not attached or (event.problem and not event.status.bytes):
                    raise event.problem or Problem("the recorder stopped before its probes were attached")
                case ev.Signalled() | ev.Ended():
                    held.append(event)
                    deadline = 0
                case ev.Remark():
                    held.append(event)
        if not sql and deadline:
            held.append(ev.Remark("SQL is slow to answer; the recording goes on meanwhile."))
        return attached, held

    def claim_room(self, attached: ev.Attached) -> None:
        """Refuse a filesystem on which the recording would stop at once."""
        file, keep = self.output.fd, self.plan.recorder.min_free
        if not os.path.isfile(file) or not os.fstatvfs(file).f_blocks:
            return
        why = "--min-free keeps"
        if keep is None:
            keep = to_keep_free(file, self.target, attached.max_wal_bytes)
            if isinstance(self.target, Cluster) and shares_filesystem(file, self.target):
                why = "the cluster's WAL may need"
            self.session.recorder.keep_free(keep)
        if (free := free_bytes(file)) < keep:
            raise Problem(
                f"the filesystem of {self.output.name} has {size(free)} free, and {why} {size(keep)}",
                "write elsewhere with -o FILE, make room, or give a lower --min-free",
            )

    def announce(self, attached: ev.Attached) -> None:
        backup = self.output.commit()
        say = self.console.say
        say(f"recording {self.target.title} to {self.output.name}")
        say(f"stops {self.plan.ending()}")
        if backup:
            say(f"the earlier {self.output.name} is now {backup}")
        if attached.shares_device:
            say("warning: the trace shares a device with what it records; -o can put it elsewhere")
        if later := unchecked(attached.major):
            say(f"warning: {later}")
        if attached.missing:
            say(f"not traced, for lack of a probe: {', '.join(attached.missing)}")

    def force(self) -> None:
        self.force_at = None
        if self.session.sql and not self.session.stopping:
            self.console.say("requesting a checkpoint, which runs at full speed, unpaced")
            self.forcing = True
            self.session.note({"type": "forced"})
            self.session.sql.checkpoint()

    def handle(self, event: ev.Event | None) -> None:
        match event:
            case ev.Status() if not self.session.stopping:
                self.console.show(event)
            case ev.Remark():
                self.console.say(f"warning: {event.text}")
            case ev.Signalled():
                self.on_signal()
            case ev.CommandEnded():
                self.on_command_end(event.code)
            case ev.Forced():
                self.on_forced(event.error)
            case ev.Ended():
                self.ended = event

    def on_signal(self) -> None:
        if self.signalled_at is None:
            self.signalled_at = time.monotonic()
            self.session.stop("signal")
        elif time.monotonic() - self.signalled_at > 3:
            # A second signal while the trace is still open means that its disk or reader is stuck. One within
            # 3 s is ignored, because sudo relays each signal a second time.
            self.session.recorder.kill()

    def on_command_end(self, code: int) -> None:
        assert self.command
        program, self.command = self.command.program, None
        if code and self.signalled_at is None:
            self.session.remark(f"The command, {program}, {describe_exit(code)}.")
            self.failure = Problem(f"{program} {describe_exit(code)}; the trace is kept")
        if self.plan.force_after_command and not code:
            self.force()
        elif not self.forcing:
            self.session.stop("command")

    def on_forced(self, error: str | None) -> None:
        self.forcing = False
        if error and not self.session.stopping:
            self.session.remark(f"The forced checkpoint failed: {error}.")
            self.failure = Problem(f"the forced checkpoint failed: {error}", "the server's log may say more")
        if self.command:
            return
        if self.plan.command:
            self.session.stop("command")
        elif error and self.plan.recorder.seconds is None:
            self.session.stop("failed")
        elif not self.plan.bounded:
            self.session.stop("forced-checkpoint")

    def sum_up(self, ended: ev.Ended) -> None:
        status, say = ended.status, self.console.say
        if status.reason in _LIMITS:
            say(f"warning: stopped early: {_LIMITS[status.reason]}")
        if status.lost:
            say(
                f"warning: lost {plural(status.lost, 'event')}; the report says which. If many, raise "
                "--ring-size"
            )
        if dropped := self.session.recorder.dropped_notes:
            say(f"warning: the recorder fell behind and missed {plural(dropped, 'note')} of names or samples")
        if self.force_at is not None:
            say("warning: the recording ended before the checkpoint was to be forced")
        name = self.output.whereabouts()
        if name is None:
            gone = f"{self.output.name} was deleted while it was being written, so there is no trace"
            self.failure = Problem(gone, "record again")
            return
        if ended.problem:
            say(f"the trace in {name} is cut short, and opens up to its last whole block")
            return
        seen = (
            plural(status.checkpoints, "whole checkpoint")
            if status.syncs is None
            else plural(status.syncs, "sync")
        )
        say(
            f"wrote {name}: {seen} in "
            f"{clock(status.seconds)}, {plural(status.events, 'event')}, {size(status.bytes)}"
        )
        if isinstance(self.output, TraceFile):
            say("next: ckpttrace report" + ("" if name == DEFAULT_OUTPUT else f" {shlex.quote(name)}"))
