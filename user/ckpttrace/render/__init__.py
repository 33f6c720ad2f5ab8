"""One report model, shown in a terminal, as JSON or as a page."""
