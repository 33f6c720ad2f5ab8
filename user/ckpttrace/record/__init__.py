"""Find the server, run the recorder beside it, and sample it through SQL."""
