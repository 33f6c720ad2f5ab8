"""Sentences that the terminal and the HTML page share."""
