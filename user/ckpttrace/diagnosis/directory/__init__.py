"""Causes and the verdict for a recording of directories."""
