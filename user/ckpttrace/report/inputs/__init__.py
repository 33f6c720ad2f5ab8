"""Open the files that a report is made from, and recognise each."""
