"""Failures that reach the user as a message, never as a traceback."""


class Problem(Exception):
    """What failed and why, with the next step as a hint."""

    exit_code = 1

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageProblem(Problem):
    """The command line itself is wrong."""

    exit_code = 2
