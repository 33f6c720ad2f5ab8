"""Thin commands: each parses its options and calls the layers below."""
