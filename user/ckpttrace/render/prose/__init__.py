"""The report's sentences, as plain strings for any renderer. Nothing here imports rich.

They hold names from traces and logs as they are, so whoever shows them escapes them.
"""
