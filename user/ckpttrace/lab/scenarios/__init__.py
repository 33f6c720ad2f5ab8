"""Scenarios that are drawn from a seed, to try the diagnosis on cases that it was not built on."""
