"""The trace format: checksummed blocks, read as typed tables. docs/architecture.md describes it."""
