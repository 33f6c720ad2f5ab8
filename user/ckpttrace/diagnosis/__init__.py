"""Findings, advice and the verdict. docs/causes.md says how each cause is recognised."""
