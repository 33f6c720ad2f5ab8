"""Measurements in, findings out: one small module for each cause."""
