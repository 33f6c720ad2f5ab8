"""Checkpoints, WAL, relations, settings, wait events and the server log."""
