"""Check whether recording works on this host."""
