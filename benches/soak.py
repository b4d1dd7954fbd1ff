#!/usr/bin/env python3
"""Load one server with tiles, overlays and writes for a long time, check every answer and that
nothing leaks, and print one table. The exit status is 1 if any check fails."""

import argparse
import random
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from servers import CORES, Server, start
from soak_clients import Client
from soak_layers import Slot

# Small, so that the caches are full and evicting for most of the run.
CACHES_MIB = {"tile_cache": 16, "block_cache": 8, "geometry_cache": 8}
BUDGETS_MIB = CACHES_MIB | {"max_vector_memory": 64, "max_overlay_memory": 128}
BEYOND_BUDGETS_MIB = 256
# What docs/benchmarks.md states.
CUDA_MIB = 914
# How much more memory counts as flat. In under a minute the allocator has not yet settled.
DRIFT_MIB, EARLY_DRIFT_MIB = 24, 96
SAMPLES = 120

Row = tuple[str, str, str, bool | None]


@dataclass
class Sample:
    """What the server holds at one moment."""

    uncached_mib: float
    descriptors: int
    threads: int


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--binary", type=Path, default=Path("target/release/tilery"))
    add("--backend", choices=["cpu", "gpu", "auto"], default="cpu")
    add("--seconds", type=float, default=600)
    add("--readers", type=int, default=8)
    add("--seed", type=int, default=0)
    return parser.parse_args()


def sample(server: Server) -> Sample:
    process = Path(f"/proc/{server.process.pid}")
    resident = int((process / "status").read_text().split("VmRSS:")[1].split()[0]) / 1024
    on_host = ("tile", "block", "geometry")
    cached = sum(server.metric("cache_bytes", f'"{cache}"') for cache in on_host) / 2**20
    counts = (len(list((process / folder).iterdir())) for folder in ("fd", "task"))
    return Sample(resident - cached, *counts)


def load(server: Server, clients: list[Client], seconds: float) -> list[Sample]:
    """The first client writes, and the others read."""
    stopped, samples = threading.Event(), []

    def repeat(act: Callable[[], None], pause: float) -> None:
        try:
            while not stopped.wait(pause):
                act()
        finally:
            stopped.set()

    with ThreadPoolExecutor(len(clients)) as pool:
        work = [pool.submit(repeat, clients[0].write, 0.1)]
        work += [pool.submit(repeat, client.read, 0) for client in clients[1:]]
        began = time.monotonic()
        try:
            for count in range(1, SAMPLES + 1):
                if stopped.wait(began + seconds * count / SAMPLES - time.monotonic()):
                    break
                samples.append(sample(server))
        finally:
            stopped.set()
            for future in work:
                future.result()
    return samples


def flatness(samples: list[Sample], clients: int, seconds: float) -> list[Row]:
    """The first quarter warms up. The median of the last is held against that of the second."""
    quarter, rows = len(samples) // 4, list[Row]()
    drift = DRIFT_MIB if seconds >= 60 else EARLY_DRIFT_MIB
    for title, name, slack in [
        ("Memory beyond the caches, MiB", "uncached_mib", drift),
        # Each request under way may hold one.
        ("Open files", "descriptors", clients),
        ("Threads", "threads", clients),
    ]:
        parts = (samples[quarter : 2 * quarter], samples[-quarter:])
        early, late = (
            statistics.median(getattr(sample, name) for sample in part) for part in parts
        )
        target = f"at most {slack} more"
        rows.append((title, f"{early:.0f}, then {late:.0f}", target, late <= early + slack))
    return rows


def leftovers(writer: Client, data: Path) -> int:
    """The files that stay in the store once every layer is deleted."""
    for slot in writer.slots:
        if slot.history[-1][1] is not None:
            writer.send(slot, slot.name(-1), None)
    for _ in range(300):
        if not (left := list(data.glob("*/*"))):
            break
        time.sleep(0.1)
    return len(left)


def soak(server: Server, data: Path, args: argparse.Namespace) -> list[Row]:
    slots = [Slot(is_raster) for is_raster in [True] * 6 + [False] * 4]
    url, seeds = f"http://127.0.0.1:{server.port}", random.Random(args.seed)
    clients = [Client(url, slots, random.Random(seeds.random())) for _ in range(1 + args.readers)]
    for slot in slots:
        clients[0].upload(slot)
    samples = load(server, clients, args.seconds)
    done = sum((client.done for client in clients), Counter[str]())
    faults = [fault for client in clients for fault in client.faults]
    for fault in faults[:10]:
        print(fault)
    rows: list[Row] = [(kind.capitalize(), f"{done[kind]:,}", "", None) for kind in sorted(done)]
    rows.append(("Wrong answers and errors", str(len(faults)), "0", not faults))
    has_gpu = server.metric("gpu_pinned_bytes") > 0
    if has_gpu:
        on_gpu = server.metric("tiles_rendered_total", "gpu")
        failed = server.metric("gpu_fallbacks_total", "fault")
        rows.append(("Tiles drawn on the GPU", f"{on_gpu:,.0f}", "", None))
        rows.append(("Faults of the GPU", f"{failed:.0f}", "0", not failed))
    parts = [sum(BUDGETS_MIB.values()), BEYOND_BUDGETS_MIB, *[CUDA_MIB] * has_gpu]
    peak, allowed = server.peak_mib(), "at most " + " + ".join(map(str, parts))
    rows.append(("Peak memory, MiB", f"{peak:.0f}", allowed, peak <= sum(parts)))
    rows += flatness(samples, len(clients), args.seconds)
    left = leftovers(clients[0], data)
    rows.append(("Files left once all is deleted", str(left), "0", not left))
    server.process.terminate()
    status = server.process.wait(120)
    return [*rows, ("Exit status after SIGTERM", str(status), "0", status == 0)]


def main() -> int:
    args = parse_arguments()
    env = {f"TILERY_{name.upper()}": f"{size}MiB" for name, size in BUDGETS_MIB.items()}
    with tempfile.TemporaryDirectory() as work:
        command = [str(args.binary), "serve", "--backend", args.backend, "--data-dir", work]
        command += ["--listen", "127.0.0.1:{port}", "--log-level", "error"]
        with start(command, "", env) as server:
            server.wait_for("/readyz")
            rows = soak(server, Path(work), args)
    print(f"{args.seconds:g} s on {args.backend}, {args.readers} readers, {CORES} cores")
    for title, found, target, met in rows:
        verdict = {None: "", True: "met", False: "MISSED"}[met]
        print(f"{title:<32}{found:>16}  {target:<26}{verdict}".rstrip())
    return int(any(met is not None and not met for *_, met in rows))


if __name__ == "__main__":
    raise SystemExit(main())
