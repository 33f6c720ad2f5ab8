"""The report in a terminal, one module for each section."""
