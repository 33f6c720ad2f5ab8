"""The report model. Field names are the JSON keys, and None means unknown."""
