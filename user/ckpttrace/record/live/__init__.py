"""Analyse a trace while it is recorded, for top and watch."""
