"""The options that choose how `compare`, `lab` and `replay` print a comparison."""

import argparse

_FORMS = {
    "json": "print JSON, with every run's whole report",
    "markdown": "print Markdown, for a ticket",
    "mail": "print plain text in 72 columns, with the set-up and the command that repeats it",
}


def add_form_options(group: argparse._MutuallyExclusiveGroup) -> None:
    """They set `form`, which is `terminal` without them."""
    for form, text in _FORMS.items():
        group.add_argument(
            f"--{form}", dest="form", action="store_const", const=form, default="terminal", help=text
        )
