"""Rewrite the table of wait events' names, by asking real servers of each major version.

    .venv/bin/python scripts/write_wait_events.py BINDIR...

A trace holds a wait event as the number in the server's memory, and each major version numbers them anew.
A small library is loaded into each `postgres`, calls its own pgstat_get_wait_event, and exits.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TABLE = Path(__file__).parents[1] / "user/ckpttrace/postgres/wait_events.json"
PROGRAM = r"""
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
extern const char *pgstat_get_wait_event(unsigned), *pgstat_get_wait_event_type(unsigned);
__attribute__((constructor)) static void list(void)
{
    /* From 19, the name of an LWLock past the last is sought in shared memory, of which there is none. */
    signal(SIGSEGV, _exit);
    for (unsigned class = 1; class <= 10; class++) {
        const char *type = pgstat_get_wait_event_type(class << 24);
        unsigned count = class == 2 ? 0 : class == 7 || !strcmp(type, "BufferPin") ? 1 : 200;

        if (fork()) {
            wait(NULL);
            continue;
        }
        for (unsigned event = 0; event < count; event++)
            dprintf(1, "%s\t%s\n", type, pgstat_get_wait_event(class << 24 | event) ?: "");
        break;
    }
    _exit(0);
}
"""
NO_NAME = ("", "unknown wait event", "???", "extension")


def names(server: Path, library: Path) -> dict[str, str]:
    """For each class, the names in the order of their numbers, with a dash for one that is not used."""
    classes: dict[str, list[str]] = {}
    for line in subprocess.check_output([server], env={"LD_PRELOAD": str(library)}, text=True).splitlines():
        kind, name = line.split("\t")
        classes.setdefault(kind, []).append("-" if name in NO_NAME or name.startswith("<") else name)
    return {kind: " ".join(events).rstrip(" -") for kind, events in classes.items()}


def main() -> None:
    table = json.loads(TABLE.read_text()) if TABLE.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "list.so")
        compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(library)]
        subprocess.run(compiler, input=PROGRAM, text=True, check=True)
        for server in (Path(bindir, "postgres") for bindir in sys.argv[1:]):
            version = subprocess.check_output([server, "--version"], text=True).split()[2]
            table[re.split(r"\D", version)[0]] = names(server, library)
    TABLE.write_text(json.dumps(dict(sorted(table.items())), indent=1) + "\n")


if __name__ == "__main__":
    main()
