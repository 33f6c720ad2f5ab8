"""The unprivileged process that fetches names, settings and wait events."""
