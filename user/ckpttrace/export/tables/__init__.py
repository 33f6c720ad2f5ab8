"""The tables of `query` and `export`."""
