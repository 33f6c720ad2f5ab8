"""Whoever wrote under some directories: files, flushes and waits. It knows no one program."""
