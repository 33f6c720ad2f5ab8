"""Run a command under another kernel, on slow disks that are modelled outside it."""
