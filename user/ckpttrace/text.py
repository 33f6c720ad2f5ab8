"""Make names from a trace, a log or a server safe to print."""


def printable(text: str) -> str:
    """`text` with every control or formatting character written as an escape."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    """The same as `printable`, except that line breaks are kept."""
    return "\n".join(printable(line) for line in text.split("\n"))
