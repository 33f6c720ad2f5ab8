"""Write the man page and the shell completions from the command line's own definition.

Usage: manuals.py SHARE_DIRECTORY
"""

import argparse
import sys
from pathlib import Path

import shtab
from argparse_manpage.manpage import Manpage

from ckpttrace import __version__
from ckpttrace.cli.main import COMMANDS, build_parser

_FILES = {"FILE", "INPUT", "RUN", "TRACE", "PATH", "EXPERIMENT"}
_DIRECTORIES = {"DATADIR", "DIR", "FOLDER"}


def _commands(parser: argparse.ArgumentParser) -> list[argparse.ArgumentParser]:
    (commands,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    return list(commands.choices.values())


def man_page() -> str:
    parser = build_parser(*COMMANDS)
    parser.man_short_description = "trace PostgreSQL checkpoints down to the device"  # type: ignore[attr-defined]
    parser.epilog = None
    parser._positionals.title = "commands"
    for command in _commands(parser):
        command.description = None  # the same words as its line in the list, which the page shows too
    facts = {"project_name": "ckpttrace", "version": __version__, "manual_title": "User Commands"}
    page = Manpage(parser, format="single-commands-section", _data=facts)  # type: ignore[no-untyped-call]
    title, body = str(page).split("\n", 1)
    # No hyphenation, which would break options in two.
    return f"{title}\n.nh\n.ad l\n{body}\n{Path(__file__).with_name('closing.man').read_text()}"


def completion(shell: str) -> str:
    parser = build_parser(*COMMANDS)
    for command in _commands(parser):
        for action in command._actions:
            if action.metavar in _FILES | _DIRECTORIES:
                vars(action)["complete"] = shtab.FILE if action.metavar in _FILES else shtab.DIRECTORY
    return shtab.complete(parser, shell)


def main() -> None:
    for name, text in {
        "man/man1/ckpttrace.1": man_page(),
        "man/man1/ckpttrace-recorder.1": ".so man1/ckpttrace.1\n",
        "bash-completion/completions/ckpttrace": completion("bash"),
        "zsh/site-functions/_ckpttrace": completion("zsh"),
    }.items():
        path = Path(sys.argv[1], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    main()
