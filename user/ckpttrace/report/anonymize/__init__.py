"""Replace private names in a trace or a report."""
