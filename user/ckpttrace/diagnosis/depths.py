"""The order of causes on one wait, from the root to its last effect.

What makes a burst comes before the limit that the burst runs into, since a large enough burst
saturates any disk. A limit comes first if it was set by hand, or if the load was already spread out.
"""

from enum import IntEnum, auto


class Depth(IntEnum):
    QUOTA = auto()
    NEIGHBOUR = auto()
    SEGMENTS = auto()
    CLIENTS_THROTTLED = auto()
    MANY_FILES = auto()
    UNSORTED = auto()
    SMALL_FLUSHES = auto()
    BACKENDS = auto()
    BACKLOG = auto()
    FREQUENT = auto()
    PAGE_IMAGES = auto()
    SEEKS = auto()
    CEILING_OF_STEADY_LOAD = auto()
    SMALL_REQUESTS = auto()
    SHARED_DISK = auto()
    CEILING_OF_BURST = auto()
    CHECKPOINTER_THROTTLED = auto()
