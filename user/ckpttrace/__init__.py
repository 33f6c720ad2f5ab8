"""Trace PostgreSQL checkpoints from shared buffers to the device."""

__version__ = "0.1.0"
