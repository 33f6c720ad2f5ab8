"""How long a hard disk takes. Standard library only: nbdkit's own Python imports this file.

1. A track holds what passes under the head in one turn, so an address gives both a track and an angle.
2. A seek takes `track_seek_s` plus a part that grows with the root of the distance. The head then waits
   for the sector to come round. For a short step forward it can just let the gap pass under it.
3. Requests are served in order of arrival; there is no command queueing.
4. A write is done once it is in the cache. The arm empties the cache in ascending sweeps whenever it is free.
   A flush empties it and, as on SATA, holds up everything that arrives meanwhile.
5. After a read the disk reads ahead by up to a track.

Every method takes the time of arrival and returns the time of completion, in seconds, and never sleeps. The
caller's lateness in waking therefore does not accumulate.
"""

import bisect
import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Mechanics:
    turn_s: float
    track_seek_s: float
    full_seek_s: float
    bytes_per_s: float
    cache_bytes: float
    capacity_bytes: float

    def reach(self, now: float, head: int, offset: int) -> float:
        """When the head, free at `now` on the track of `head`, is next over `offset`."""
        track = self.bytes_per_s * self.turn_s
        ready = now
        if head // track != offset // track:
            stroke = min(1.0, abs(offset - head) / self.capacity_bytes)
            ready += self.track_seek_s + (self.full_seek_s - self.track_seek_s) * math.sqrt(stroke)
        reached = self._next_pass(ready, offset)
        if offset >= head:
            # Tracks are skewed so that streaming across them loses no turn.
            reached = min(reached, self._next_pass(now, head) + (offset - head) / self.bytes_per_s)
        return reached

    def _next_pass(self, now: float, offset: int) -> float:
        slack = 1e-7  # rounding must not cost back-to-back transfers a whole turn
        return now + max(0.0, (offset / self.bytes_per_s - now + slack) % self.turn_s - slack)


class Drive:
    def __init__(self, mechanics: Mechanics) -> None:
        self._mechanics = mechanics
        self._head = 0
        self._arm_free = 0.0
        self._accepting = 0.0  # when the request before this one stopped holding others up
        self._reading = False
        self._cache: list[tuple[int, int]] = []  # (offset, length), sorted
        self._cached_bytes = 0

    def read(self, now: float, offset: int, length: int) -> float:
        now = self._arrive(now)
        if self._reading and offset == self._head:
            began = max(self._arm_free, now - self._mechanics.turn_s)
            self._arm_free = began + length / self._mechanics.bytes_per_s
            self._head += length
        else:
            self._transfer(now, offset, length)
        self._reading = True
        return self._finish(max(now, self._arm_free))

    def write(self, now: float, offset: int, length: int) -> float:
        now = self._arrive(now)
        if not self._cache:
            self._arm_free = max(self._arm_free, now)
        place = bisect.bisect_left(self._cache, (offset, length))
        if self._cache[place : place + 1] != [(offset, length)]:
            self._cache.insert(place, (offset, length))
            self._cached_bytes += length
        while self._cached_bytes > self._mechanics.cache_bytes:
            self._destage()
            now = max(now, self._arm_free)
        return self._finish(now)

    def flush(self, now: float) -> float:
        now = self._arrive(now)
        while self._cache:
            self._destage()
        return self._finish(now if self._reading else max(now, self._arm_free))

    def _arrive(self, now: float) -> float:
        """Catch up with what the arm did in the background, and return when the request's turn comes."""
        now = max(now, self._accepting)
        while self._cache and self._arm_free < now:
            self._destage()
        return now

    def _finish(self, when: float) -> float:
        self._accepting = when
        return when

    def _destage(self) -> None:
        offset, length = self._cache.pop(bisect.bisect_left(self._cache, (self._head, 0)) % len(self._cache))
        self._cached_bytes -= length
        self._transfer(self._arm_free, offset, length)
        self._reading = False

    def _transfer(self, now: float, offset: int, length: int) -> None:
        reached = self._mechanics.reach(max(now, self._arm_free), self._head, offset)
        self._arm_free = reached + length / self._mechanics.bytes_per_s
        self._head = offset + length
