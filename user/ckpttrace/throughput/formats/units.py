"""Units of time, as a table's header or its cells name them."""

_NAMES = {
    1e-9: "ns nsec nanosecond nanoseconds",
    1e-6: "us μs usec usecs micros microsecond microseconds",
    1e-3: "ms msec msecs millis millisecond milliseconds",
    1.0: "s sec secs second seconds",
    60.0: "m min mins minute minutes",
    3600.0: "h hr hrs hour hours",
}
SECONDS = {name: seconds for seconds, names in _NAMES.items() for name in names.split()}
# In the name of a latency, `min` is its minimum.
LATENCY_MS = {name: 1000 * seconds for name, seconds in SECONDS.items() if seconds <= 1}


def last_unit(name: str, known: dict[str, float]) -> str:
    """The last of the words in `name` that is a `known` unit, or an empty string."""
    return next((word for word in reversed(name.split()) if word in known), "")
