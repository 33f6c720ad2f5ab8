"""Set the figures of several runs side by side."""
