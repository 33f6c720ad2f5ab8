"""Write with fio, and read what it says of that."""

import json
import subprocess

MB = 1 << 20
# What each engine is run with. They all write random 4 kB blocks, each once.
ENGINES = {
    "psync": ["--ioengine=psync", "--fsync=256"],
    "psync-O_SYNC": ["--ioengine=psync", "--sync=1"],
    "pvsync2-O_DIRECT": ["--ioengine=pvsync2", "--direct=1", "--fdatasync=256"],
    "libaio": ["--ioengine=libaio", "--direct=1", "--iodepth=8"],
    "io_uring": ["--ioengine=io_uring", "--fsync=256"],
    "io_uring-O_DIRECT": ["--ioengine=io_uring", "--direct=1", "--iodepth=8"],
    "mmap": ["--ioengine=mmap", "--fsync=256"],
}


def fio_command(file, size, *options):
    return ["fio", "--name=job", f"--filename={file}", f"--size={size}", "--rw=randwrite", *options]


def fio(file, size, *options):
    """The job in fio's JSON."""
    return json.loads(subprocess.check_output(fio_command(file, size, "--output-format=json", *options)))[
        "jobs"
    ][0]


def lay_out(file, size):
    """A file of clean pages, so that fio writes nothing but its job."""
    fio(file, size, "--rw=write", "--bs=1m", "--direct=1")
