"""Measure a trace while it is recorded, in bounded memory, with the report's own arithmetic."""
