#!/usr/bin/env python3
"""Does `ckpttrace watch` hold steady memory? Run as root: .venv/bin/python scripts/bench/watch_memory.py

A throwaway server checkpoints every 30 s under pgbench while tables come and go, the metrics are
scraped and traces are saved and rotated. The first third of the run fills the lead-up. The exit status
is 1 if the last third needs over 5 % more memory than the second, or if the run proved too little.

RSS counts a page once for each process that maps it, and PSS divides it among them. Neither has the BPF maps.
"""

import argparse
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from ckpttrace.lab import disks, programs, workspace
from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.record.processes import family

PARTS = {"ckpttrace-recorder": "recorder", "live.worker": "analysis", "sql.child": "SQL", "": "watch"}
SAMPLE_EVERY_S, SAVES, ALLOWED_GROWTH = 5, 15, 0.05


class Usage(NamedTuple):
    rss_mb: float
    pss_mb: float
    cpu_s: float


def usage(parent: int) -> dict[str, Usage]:
    """What each of watch's processes holds now, and the CPU time that it has used."""
    found = {}
    for member in family(parent):
        words = Path(f"/proc/{member.pid}/cmdline").read_text()
        stat = Path(f"/proc/{member.pid}/stat").read_text().rpartition(")")[2].split()
        memory = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
        rss, pss = (int(kb) * 1024 / 1e6 for kb in re.findall(r"^[RP]ss: +(\d+)", memory, re.MULTILINE))
        cpu = (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
        found[next(part for word, part in PARTS.items() if word in words)] = Usage(rss, pss, cpu)
    return found


def scrape(url: str) -> dict[str, float]:
    with build_opener(ProxyHandler({})).open(url, timeout=60) as answer:
        families = text_string_to_metric_families(answer.read().decode())
    return {one.name.removeprefix("ckpttrace_"): sum(s.value for s in one.samples) for one in families}


def start(
    stack: ExitStack, seconds: float, rate: int, program: list[str]
) -> tuple[ScratchCluster, "subprocess.Popen[bytes]", str]:
    folder = stack.enter_context(workspace.workspace())
    disk = stack.enter_context(disks.loop_disk(folder, size_bytes=4 << 30))
    cluster = stack.enter_context(ScratchCluster(disk.path / "data", settings={"checkpoint_timeout": "30s"}))
    cluster.pgbench("-i", "-s", 10)
    options = [f"-p{cluster.pid}", f"-o{folder}/traces", "--keep=5", "--listen=127.0.0.1:0"]
    command = [*program, "watch", *options, f"--before={min(300, seconds / 6):.0f}"]
    log = folder / "watch.log"
    watch = stack.enter_context(programs.started(command, log, {"PATH": programs.SYSTEM_PATH}))
    stack.callback(watch.wait)
    stack.callback(watch.terminate)
    while not (url := re.search(r"http://\S+", log.read_text())):
        if watch.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.2)
    load = cluster.command("pgbench", "-n", "-N", "-c4", f"-R{rate}", f"-T{seconds + 60:.0f}")
    stack.enter_context(programs.started(load, folder / "pgbench.log", cluster.env))
    return cluster, watch, url[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=int, default=1000, help="transactions a second (default 1000)")
    text = "an installed ckpttrace to measure; its Python shares no pages with others, which would lower PSS"
    parser.add_argument("--program", type=os.path.abspath, help=text)
    args = parser.parse_args()
    program = [args.program] if args.program else [sys.executable, "-m", "ckpttrace"]
    seconds = 60 * args.minutes
    count = int(seconds / SAMPLE_EVERY_S)
    samples = []
    with ExitStack() as stack:
        cluster, watch, url = start(stack, seconds, args.rate, program)
        began = time.monotonic()
        for index in range(1, count + 1):
            time.sleep(max(0, began + index * SAMPLE_EVERY_S - time.monotonic()))
            cluster.sql(f"CREATE TABLE t{index} AS SELECT 1", f"DROP TABLE IF EXISTS t{max(index - 9, 0)}")
            samples.append(usage(watch.pid))
            metrics = scrape(url)
            if index % max(count // SAVES, 8) == 0:
                watch.send_signal(signal.SIGUSR1)
                megabytes = "  ".join(f"{part} {used.rss_mb:.1f}" for part, used in samples[-1].items())
                print(f"{index * SAMPLE_EVERY_S / 60:4.1f} min, RSS in MB: {megabytes}", file=sys.stderr)
        transactions = cluster.value("SELECT count(*) FROM pgbench_history")

    thirds = [samples[count * third // 3 : count * (third + 1) // 3] for third in range(3)]
    heads = ("first", "second", "last", "peak", "last PSS", "% of core")
    print(f"{'median RSS, MB':16}" + "".join(f"{head:>10}" for head in heads))
    for name, parts in [*((part, [part]) for part in PARTS.values()), ("all", list(PARTS.values()))]:
        resident = [[sum(sample[part].rss_mb for part in parts) for sample in third] for third in thirds]
        medians = [statistics.median(third) for third in resident]
        pss = statistics.median(sum(sample[part].pss_mb for part in parts) for sample in thirds[2])
        cpu_s = sum(samples[-1][part].cpu_s - samples[0][part].cpu_s for part in parts)
        figures = "".join(f"{value:10.1f}" for value in (*medians, max(map(max, resident)), pss))
        print(f"{name:16}{figures}{100 * cpu_s / (seconds - SAMPLE_EVERY_S):10.2f}")
    growth = medians[2] / medians[1] - 1
    print(
        f"{args.minutes:g} min at {transactions / seconds:,.0f} tps: "
        f"{metrics['checkpoints']:.0f} checkpoints, "
        f"{metrics['events']:,.0f} events, {metrics['lost_events']:,.0f} lost, "
        f"{metrics['traces_saved']:.0f} traces saved, growth {growth:+.1%}"
    )
    proved = metrics["checkpoints"] >= args.minutes and metrics["traces_saved"] and transactions
    return 0 if proved and growth <= ALLOWED_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
