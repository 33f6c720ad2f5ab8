"""One module for each cause of a stall."""
