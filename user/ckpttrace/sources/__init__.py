"""Trace files, server logs and benchmark output, read into typed tables."""
