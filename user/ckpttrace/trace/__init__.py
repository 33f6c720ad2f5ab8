"""The trace format: checksummed blocks, read as typed tables. docs/trace-format.md describes it."""
