"""One traced checkpoint: its phases, and its pages from write call to device."""
