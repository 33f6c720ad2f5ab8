"""The flight recorder: keep the tail, and on a trigger save it together with what follows."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from queue import SimpleQueue

from ckpttrace.record.live.types import Trigger
from ckpttrace.record.watch.archive import Archive, Saved
from ckpttrace.record.watch.tail import Tail, cost, remark_block
from ckpttrace.trace.blocks import SETTLED, Block, make_json_block
from ckpttrace.trace.kinds import Kind
from ckpttrace.units import SECOND, size

# A trigger that goes on extends its trace, but by no more than this.
_MAX_EXTENSION = 600 * SECOND
_MAX_TOLD = 10
# After a save has failed, the next waits this long, so that a full disk does not flood the log.
_RETRY_AFTER = 10 * SECOND


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """What a trace covers around its trigger. `buffer` bounds the bytes of each side."""

    before_s: float
    after_s: float
    buffer: int


class _Save:
    """One trace that is being saved. Its blocks wait in a queue, so recording goes on if the disk hangs."""

    def __init__(self, trigger: Trigger, lead_up: Iterator[Block], until: int) -> None:
        self.trigger, self._lead_up = trigger, lead_up
        self.until, self.latest = until, until + _MAX_EXTENSION
        self.bytes = self.told = 0
        self._queue: SimpleQueue[Block] = SimpleQueue()

    def put(self, block: Block) -> None:
        self.bytes += cost(block)
        self._queue.put(block)

    def parts(self) -> Iterator[list[bytes]]:
        yield [block.read() for block in self._lead_up]
        while True:
            block = self._queue.get()
            yield [block.read()]
            if block.kind == Kind.END:
                return


class FlightRecorder:
    """Saves traces on triggers. It is thread-safe and never blocks on the disk. `say` prints a message."""

    def __init__(
        self, archive: Archive, span: Coverage, say: Callable[[str], None], folder: str = ""
    ) -> None:
        self._archive, self._span, self._say, self._folder = archive, span, say, folder
        self._tail = Tail(round(span.before_s * SECOND), span.buffer)
        self._lock = threading.Lock()
        self._save: _Save | None = None  # while it takes blocks
        self._writer: threading.Thread | None = None
        self._deferred: Trigger | None = None
        self._now = self._rows_until = self._retry_at = 0
        self._over = False
        self._triggers: Counter[str] = Counter()
        self._saved = self._failed = 0

    def state(self) -> dict[str, object]:
        with self._lock:
            counts = dict(self._triggers)
        return {"triggers": counts, "traces_saved": self._saved, "save_failures": self._failed}

    def take(self, block: Block) -> None:
        """The next block of the stream."""
        with self._lock:
            self._tail.add(block)
            self._now = max(self._now, block.last)
            if block.kind >= Kind.CALL:
                self._rows_until = max(self._rows_until, block.last)
            self._over |= block.kind == Kind.END
            if save := self._save:
                save.put(block)
                if self._over:
                    self._save = None
                elif block.kind == Kind.SAMPLE and (
                    self._end() >= save.until or save.bytes > self._span.buffer
                ):
                    self._finish(save)
            elif block.kind == Kind.SAMPLE:
                self._start_deferred()

    def fire(self, trigger: Trigger) -> None:
        """Begin a trace, or lengthen the one that is being saved."""
        with self._lock:
            self._triggers[trigger.name] += trigger.new
            if save := self._save:
                save.until = min(save.latest, self._due())
                if trigger.new:
                    self._tell(save, trigger)
            elif trigger.new:
                self._deferred = self._deferred or trigger
                self._start_deferred()

    def close(self, patience_s: float = 30) -> bool:
        """Once the stream has ended, finish saving. False if the disk did not take it in time."""
        deadline = time.monotonic() + patience_s
        for _ in range(2):  # the trace being saved, and then one that had to wait for it
            with self._lock:
                if self._save:
                    self._finish(self._save)
            if self._writer:
                self._writer.join(max(0, deadline - time.monotonic()))
                if self._writer.is_alive():
                    return False
            with self._lock:
                self._retry_at = 0
                self._start_deferred()
        return True

    def reset(self) -> None:
        """After `close`, drop the lead-up and be ready for another stream. The counts go on."""
        with self._lock:
            self._tail = Tail(round(self._span.before_s * SECOND), self._span.buffer)
            self._save, self._deferred, self._over = None, None, False

    def _due(self) -> int:
        return self._now + round(self._span.after_s * SECOND)

    def _end(self) -> int:
        """The time up to which all rows have arrived. A trace that ended later would end in a false calm."""
        return max(self._rows_until, self._now - SETTLED)

    def _start_deferred(self) -> None:
        if not self._deferred or not self._tail or (self._writer and self._writer.is_alive()):
            return
        if self._now < self._retry_at:
            return
        self._save = save = _Save(self._deferred, self._tail.lead_up(), self._due())
        self._deferred = None
        self._tell(save, save.trigger)
        self._writer = threading.Thread(target=self._write, args=[save], daemon=True)
        self._writer.start()

    def _tell(self, save: _Save, trigger: Trigger) -> None:
        save.told += 1
        if save.told <= _MAX_TOLD:
            when = time.strftime("%H:%M:%S UTC", time.gmtime(trigger.time_s))
            save.put(remark_block(self._now, f"Trigger {trigger.name} at {when}: {trigger.text}."))
            self._say(f"{trigger.name} at {when}: {trigger.text}")

    def _finish(self, save: _Save) -> None:
        save.put(make_json_block(Kind.END, [(self._end(), {"reason": "watch"})]))
        self._save = None

    def _write(self, save: _Save) -> None:
        saved = self._archive.save(save.trigger.name, save.trigger.time_s, save.parts(), self._folder)
        with self._lock:
            self._saved += not saved.error
            if saved.error:
                self._failed += 1
                self._retry_at = self._now + _RETRY_AFTER
                # Nothing reads its queue any more, so a later trigger must not join it.
                self._save = None
        self._say(_outcome(saved))


def _outcome(saved: Saved) -> str:
    if not saved.error:
        return f"saved {saved.path} ({size(saved.bytes)})"
    what = f"{saved.path} is cut short" if saved.path else "no trace was saved"
    return f"warning: {what}: {saved.error}. Earlier traces are kept; make room, or move the folder with -o"
