"""The recorder's reading of a server's executable, under sanitizers, a memory cap and a fuzzer."""

import os
import re
import struct
import subprocess

import pytest

from tests.support.paths import TOP

LIMITS = ["-malloc_limit_mb=100", "-rss_limit_mb=1000", "-timeout=20"]
SERVER = """
#include <sys/sdt.h>
long CheckpointStats[10];
const char before[] = "x", version[] = "\\0PostgreSQL 15.3 on x86_64, compiled by cc";
void CreateCheckPoint(int flags) { DTRACE_PROBE1(postgresql, checkpoint__done, flags); }
"""
pytestmark = pytest.mark.supports("Faults", "A damaged server binary")


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    program = tmp_path_factory.mktemp("fuzzer") / "fuzz_binary"
    checks = [
        "-fsanitize=fuzzer,address,undefined",
        "-fno-sanitize-recover=all",
        "-Wall",
        "-Wextra",
        "-Werror",
    ]
    sources = [TOP / "tests/unit/recorder/fuzz_binary.c", TOP / "user/recorder/postgres/binary.c"]
    options = ["-O1", "-g", "-D_GNU_SOURCE", f"-I{TOP}/user/recorder", "-o", program]
    subprocess.run(["clang", *checks, *options, *sources, "-lelf"], check=True)
    return program


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A few kilobytes with all that the recorder looks for."""
    path = tmp_path_factory.mktemp("seed") / "postgres"
    small = ["-O1", "-s", "-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro"]
    subprocess.run(["cc", *small, "-xc", "-", "-o", path], input=SERVER, text=True, check=True)
    return path


def answers(fuzzer, content, folder):
    """The version, the function's offset, the count of USDT sites and the first. None if it is refused."""
    (folder / "input").write_bytes(content)
    environment = os.environ | {"PRINT_ANSWERS": "1"}
    done = subprocess.run(
        [fuzzer, *LIMITS, "input"], capture_output=True, text=True, env=environment, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    if not done.stdout:
        return None
    version, *numbers = done.stdout.splitlines()[0].split(" ")
    return version, *map(int, numbers)


def readelf(server, option, pattern):
    return int(
        re.search(pattern, subprocess.check_output(["readelf", "-W", option, server], text=True))[1], 16
    )


def section_header(server, name):
    """Where it is in the file."""
    listing = subprocess.check_output(["readelf", "-WS", server], text=True)
    index = int(re.search(rf"\[ *(\d+)\] {re.escape(name)} ", listing)[1])
    return struct.unpack_from("<Q", server.read_bytes(), 40)[0] + 64 * index


def test_it_finds_what_readelf_finds(fuzzer, server, tmp_path):
    function = readelf(server, "--dyn-syms", r": (\w+) .* CreateCheckPoint")
    site = readelf(server, "--notes", r"Location: 0x(\w+)")
    assert answers(fuzzer, server.read_bytes(), tmp_path) == ("15.3", function, 1, site)


@pytest.mark.parametrize(("site_by", "base_by", "found"), [(-64, -64, True), (1, 0, False)])
def test_a_note_is_moved_with_its_base_and_must_point_at_a_nop(
    fuzzer, server, tmp_path, site_by, base_by, found
):
    site, base = (readelf(server, "--notes", rf"{word}: 0x(\w+)") for word in ("Location", "Base"))
    moved = server.read_bytes().replace(
        struct.pack("<QQ", site, base), struct.pack("<QQ", site + site_by, base + base_by)
    )
    assert answers(fuzzer, moved, tmp_path)[2:] == ((1, site) if found else (0, 0))


def test_a_million_sections_are_refused(fuzzer, server, tmp_path):
    content = bytearray(server.read_bytes() + bytes(64 << 20))
    struct.pack_into("<H", content, 60, 0)  # the count is then the first section's size
    struct.pack_into("<Q", content, struct.unpack_from("<Q", content, 40)[0] + 32, 1 << 20)
    assert answers(fuzzer, content, tmp_path) is None


def test_many_symbols_in_a_table_of_names_with_no_end(fuzzer, server, tmp_path):
    content = bytearray(server.read_bytes())
    content += bytes(-len(content) % 8)
    symbol = struct.pack("<IBBHQQ", 1, 0x12, 0, 1, 0, 0)
    for name, table in ((".dynsym", symbol * 300_000), (".dynstr", b"x" * (16 << 20))):
        struct.pack_into("<QQ", content, section_header(server, name) + 24, len(content), len(table))
        content += table
    assert answers(fuzzer, content, tmp_path)[1] == 0


def test_fuzzing(fuzzer, server, tmp_path):
    runs = 40_000
    command = [fuzzer, *LIMITS, "-seed=1", f"-runs={runs}", "-use_value_profile=1", tmp_path, server.parent]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0 and f"Done {runs} runs" in done.stderr, done.stderr[-3000:]
