"""SQL over traces, and export to other tools."""
