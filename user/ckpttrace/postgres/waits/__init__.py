"""Stalls of the server's clients, and what a slow fsync or WAL flush waited for."""
