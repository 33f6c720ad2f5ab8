"""Join the measurements of every input into one report."""
